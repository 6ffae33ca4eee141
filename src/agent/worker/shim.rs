//! The programs in `shims/`, which make a worker of a function or an agent object.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Value, json};

use crate::base::diagnostic::Diagnostic;
use crate::domain::spec::Config;
use crate::domain::spec::function::{Function, Language};
use crate::io::process::Launch;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../shims/", $name)))),*]
    };
}

/// Each file's name and text. The first is the program.
const PYTHON: &[(&str, &str)] = embedded![
    "function.py",
    "function_py/__init__.py",
    "function_py/answers.py",
    "function_py/environment.py",
    "function_py/errors.py",
    "function_py/for_adk.py",
    "function_py/for_agents_sdk.py",
    "function_py/for_langgraph.py",
    "function_py/for_pydantic_ai.py",
    "function_py/frameworks.py",
    "function_py/loading.py",
    "function_py/parameters.py",
    "function_py/traffic.py",
    "function_py/turn.py",
];
const NODE: &[(&str, &str)] = embedded![
    "function.mjs",
    "function_js/answers.mjs",
    "function_js/environment.mjs",
    "function_js/errors.mjs",
    "function_js/loading.mjs",
    "function_js/parameters.mjs",
    "function_js/traffic.mjs",
    "function_js/typescript.mjs",
    "function_js/vercel.mjs",
];

/// How the name of a shim's folder starts.
pub(super) const FOLDER_PREFIX: &str = "agent-eval-shim-";

pub(super) struct Shim {
    launch: Launch,
    settings: Value,
    /// The shim is too long for a command line on Windows.
    _folder: tempfile::TempDir,
}

/// Writes the shim into `folder`, and gives the arguments that run it.
fn unpack(language: Language, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (files, program) = match language {
        Language::Python => (PYTHON, "__main__.py"),
        Language::Node => (NODE, "function.mjs"),
    };
    for (at, (name, text)) in files.iter().enumerate() {
        let path = folder.join(if at == 0 { program } else { name });
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    Ok(match language {
        // Only a folder that is run is on Python's path under every option, `-I` included.
        Language::Python => vec!["-u".into(), folder.into()],
        Language::Node => vec![folder.join(program)],
    })
}

fn cannot_unpack(error: io::Error) -> Diagnostic {
    Diagnostic::new(format!("cannot write to the temporary folder: {error}"))
        .help("make room there, or set TMPDIR")
}

impl Shim {
    pub(super) fn new(config: &Config, function: &Function) -> Result<Self, Diagnostic> {
        let interpreter = crate::agent::launch(config, &function.interpreter)?;
        let folder = tempfile::TempDir::with_prefix(FOLDER_PREFIX).map_err(cannot_unpack)?;
        let arguments = unpack(function.language, folder.path()).map_err(cannot_unpack)?;
        Ok(Self {
            launch: interpreter.with_arguments(arguments),
            settings: json!({
                "module": function.module,
                "name": function.name,
                "reset": function.reset,
                "project": function.project.to_string_lossy(),
                "observed": !config.agent.observe.is_empty(),
            }),
            _folder: folder,
        })
    }

    /// The interpreter starts in the suite's folder, where uv and npx find the project. The shim
    /// then moves to `workspace`.
    pub(super) fn launch(&self, workspace: Option<&Path>) -> Launch {
        let workspace = workspace.map(|folder| folder.display().to_string());
        let mut settings = self.settings.clone();
        settings["workspace"] = json!(workspace);
        let mut launch = self.launch.clone().with_arguments([settings.to_string()]);
        launch
            .environment
            .extend(workspace.map(|folder| ("AGENT_EVAL_WORKSPACE".to_owned(), folder)));
        launch
    }
}
