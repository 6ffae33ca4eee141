//! The example suite that `init` writes. It is the one at the top of the repository.

pub(crate) mod agent;
pub(crate) mod starter;

macro_rules! embedded {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../../", $name)))),*] };
}

pub(crate) const FILES: [(&str, &str); 10] = embedded![
    "agent-eval.yaml",
    "cases/orders.yaml",
    "cases/refunds.yaml",
    "cases/trouble.yaml",
    "rubrics/refund-reply.yaml",
    "rubrics/handover.yaml",
    "fixtures/shop.json",
    "fixtures/verdicts.jsonl",
    "fixtures/labels.csv",
    "baselines/default.json",
];
