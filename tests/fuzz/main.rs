//! Damaged input never causes a panic or a hang. Seeded and quick by default;
//! `FUZZ_SECONDS` keeps each test going for that long.

#![cfg(unix)]

mod mutate;
#[path = "../support/mod.rs"]
mod support;

use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};

use agent_eval::internals::{Prices, reply};
use support::docs::{blocks, pages};
use support::{Suite, repository};

fn seed(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/fuzz/seeds").join(name)).unwrap()
}

/// Gives `survives` a damaged copy of each seed in turn, with that seed's label.
fn fuzz<T: std::fmt::Debug>(
    seeds: &[(T, Vec<u8>)],
    least: usize,
    survives: impl Fn(&T, &[u8]) -> bool,
) {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let started = Instant::now();
    let mut rng = fastrand::Rng::with_seed(seconds);
    for (round, (label, seed)) in seeds.iter().cycle().enumerate() {
        if round >= least && started.elapsed().as_secs() >= seconds {
            return println!("{round} inputs");
        }
        let input = mutate::mutate(seed, &mut rng);
        assert!(
            survives(label, &input),
            "{label:?}, round {round}:\n{}",
            String::from_utf8_lossy(&input)
        );
    }
}

/// Whether the binary ends soon, with one of its own exit codes.
fn ends_well(suite: &Suite, arguments: &str) -> bool {
    let errors = std::fs::File::create(suite.path("stderr")).unwrap();
    let mut child = suite
        .command(arguments)
        .stdout(Stdio::null())
        .stderr(errors)
        .spawn()
        .unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() && started.elapsed() < Duration::from_secs(30) {
        std::thread::sleep(Duration::from_millis(1));
    }
    let _ = child.kill();
    let is_ours = child.wait().unwrap().code().is_some_and(|code| code <= 3);
    if !is_ours {
        println!("{}", suite.read("stderr"));
    }
    is_ours
}

/// Damages each file of the stored sample suite in turn, and runs the command beside it.
fn fuzz_files(seeds: &[((&str, &str), Vec<u8>)]) {
    fuzz(seeds, 60, |&(file, arguments), input| {
        ends_well(
            Suite::copy_of("tests/formats/v1").write(file, input),
            arguments,
        )
    });
}

fn stored<'a>(file: &'a str, arguments: &'a str) -> ((&'a str, &'a str), Vec<u8>) {
    (
        (file, arguments),
        std::fs::read(repository("tests/formats/v1").join(file)).unwrap(),
    )
}

#[test]
fn suite_files() {
    let all: Vec<_> = pages()
        .iter()
        .flat_map(|page| blocks(page))
        .filter(|block| block.language != "python")
        .collect();
    let seeds = all
        .iter()
        .filter_map(|block| Some(((block.file()?, "validate"), block.text.clone().into())));
    fuzz_files(
        &seeds
            .chain([stored("cases/main.yaml", "run")])
            .collect::<Vec<_>>(),
    );
}

#[test]
fn stored_files() {
    fuzz_files(&[
        stored("baselines/default.json", "run"),
        stored("baselines/default.transcripts.jsonl", "baseline regrade"),
        stored("baselines/calibrations/de47b01b1c579bf5.json", "run"),
        stored(
            "run/journal.jsonl",
            "report run --html h --junit j --markdown m",
        ),
        stored("run/journal.jsonl", "show refund --run run"),
        stored("verdicts.jsonl", "run"),
    ]);
}

#[test]
fn labels_and_agents_replies() {
    let sheet = "Round 1\n\nid;Human;judge;annotator\na;pass;yes;p\nb;0;fail;p\nb;FAIL;fail;q\n\"c\";true;no;q\n";
    fuzz_files(&[
        stored("labels.jsonl", "calibrate labels.jsonl --probes 0"),
        (("labels.csv", "calibrate labels.csv"), sheet.into()),
        stored("replies.jsonl", "run --html h --junit j"),
    ]);
}

#[test]
fn imports() {
    let logs = [
        "records.jsonl",
        "claude-code.jsonl",
        "codex.jsonl",
        "otlp.json",
        "jaeger.json",
    ];
    let mut seeds = vec![(
        ("p.yaml", "import promptfoo p.yaml --out s"),
        seed("promptfoo.yaml"),
    )];
    for log in logs {
        seeds.extend(
            ["import transcripts log --out t", "import cases log"]
                .map(|verb| (("log", verb), seed(log))),
        );
    }
    for ((file, arguments), whole) in seeds
        .iter()
        .filter(|((_, arguments), _)| !arguments.contains("cases"))
    {
        Suite::empty().write(file, whole).run(arguments).exits(0);
    }
    fuzz_files(&seeds);
}

#[test]
fn the_largest_counts_do_not_overflow() {
    let suite = Suite::copy_of("tests/formats/v1");
    suite
        .edit(
            "run/journal.jsonl",
            r#""trials":3,"#,
            r#""trials":4294967295,"#,
        )
        .write("p.yaml", seed("promptfoo.yaml"));
    suite.edit("p.yaml", "max: 3", "max: 18446744073709551615");
    assert!(
        ends_well(&suite, "report run") && ends_well(&suite, "import promptfoo p.yaml --out s")
    );
}

#[test]
fn providers_replies() {
    let apis = [
        ("/chat/completions", "chat"),
        ("/responses", "responses"),
        ("/messages", "messages"),
        (":generateContent", "gemini"),
    ];
    let files = |(api, name)| {
        [
            format!("{name}.json"),
            format!("{name}.sse"),
            "error.json".into(),
        ]
        .map(|file| (api, seed(&file)))
    };
    fuzz(
        &apis.into_iter().flat_map(files).collect::<Vec<_>>(),
        3000,
        |&api, input| {
            let read = || {
                agent_eval::internals::classify(429, |_| None, input, SystemTime::now());
                reply(api, input)
                    .map(|reply| (reply.dialogue(), reply.usage("gpt-4.1", &Prices::default())))
            };
            std::panic::catch_unwind(read).is_ok()
        },
    );
}
