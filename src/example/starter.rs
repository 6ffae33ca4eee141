//! The config and the one case that `init` writes for an agent that already exists.

use crate::io::process::words;

pub(crate) enum Target {
    Python(String),
    Node(String),
    Command(String),
    Http(String),
}

pub(crate) const CASE_FILE: &str = "cases/first.yaml";

pub(crate) const CASE: &str = r#"- id: answers
  input: Hello! What can you help me with?
  checks:
    - regex: '\S'   # any answer passes; replace this with what a right one has
    # - contains: refund
    # With `observe` in agent-eval.yaml, check what the agent does:
    # - tool_called: get_order
    # - tool_not_called: issue_refund
"#;

const HEADING: &str = "# The agent's real tools run in every trial, until they are mocked below.\n";

const OBSERVE: &str = "  # Next, watch its calls to the model. Name the API that it uses: openai, anthropic or gemini.
  # observe: [openai]
";

const ENDPOINT: &str = r#"    # headers: {Authorization: "Bearer ${AGENT_KEY}"}
    body:   # keep the fields that your endpoint reads, or rename them
      message: "{{ input }}"
      input: "{{ input }}"
      messages: "{{ messages }}"
      session_id: "{{ session }}"
    output: $   # the whole reply; narrow it to the answer, as with $.answer
  # To watch or mock its tools, let agent-eval start the server, and put {{ port }} in `url` too.
  # serve: uvicorn app:api --port {{ port }}
"#;

/// The whole reply counts as the answer, so these must tell what is none.
const ENDPOINT_CHECKS: &str = r#"
checks:   # for every case, until `output` is narrowed
  - not: {regex: '(?i)^\s*<(!doctype|html)'}   # a web page is no answer
  - not: {regex: '^\{[^{\[]*"error":\s*("[^"]|\{\s*"|true)'}   # nor is an error
"#;

const MOCKS: &str = "
# With `observe`, a model's call to a mocked tool is answered from here, and the real tool never runs.
# tools:
#   issue_refund:
#     result: {status: refunded}
";

/// `text` as a YAML scalar that is read back as that text.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && text.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        // A bare word may be read as true or null.
        && text.contains([':', '.', ' '])
        && !text.contains(": ")
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || " _-./:=".contains(letter));
    if is_plain { text.into() } else { quoted(text) }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            '\0'..' '
            | '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}

/// The config would read `${NAME}` from the environment.
fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn command(text: &str) -> String {
    let is_pipeline = shlex::split(text).is_some_and(|all| words::needs_shell(&all));
    if is_pipeline {
        format!("[sh, -c, {}]", quoted(&literal(text)))
    } else {
        scalar(&literal(text))
    }
}

pub(crate) fn config(target: &Target) -> String {
    let agent = match target {
        Target::Python(function) => format!("  python: {}\n", scalar(&literal(function))),
        Target::Node(function) => format!("  node: {}\n", scalar(&literal(function))),
        Target::Command(text) => format!(
            "  command: {}   # the input on stdin, the answer on stdout\n",
            command(text)
        ),
        // An address has no other use for `${NAME}`, so there it does name a variable.
        Target::Http(url) => format!("  http:\n    url: {}\n{ENDPOINT}", scalar(url)),
    };
    let checks = if matches!(target, Target::Http(_)) {
        ENDPOINT_CHECKS
    } else {
        ""
    };
    format!("{HEADING}agent:\n{agent}{OBSERVE}{checks}{MOCKS}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::diagnostic::SourceFile;
    use crate::input::yaml;

    #[test]
    fn any_text_is_read_back_as_it_was_given() {
        let pieces: Vec<_> = "a|no|1|.|:| |#|\"|'|\\|\n|\t|-|{|[|*|&|é|\u{85}|\u{2028}|\u{7f}|😀"
            .split('|')
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let text: String = (0..random.usize(..6))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let file = SourceFile::new("a.yaml", format!("key: {}   # note\n", scalar(&text)));
            let read = yaml::parse(&file).map(|node| node.json()["key"].clone());
            assert_eq!(read.ok(), Some(text.into()), "{}", file.text);
        }
    }
}
