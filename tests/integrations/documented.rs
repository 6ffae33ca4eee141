//! The agents of the manual's page on frameworks, as they stand there, on the real packages. Their
//! real `issue_refund` writes `refunds.txt`.

use crate::support::docs::sections;
use crate::support::server::Server;
use crate::support::{Suite, clerk};

const RULE: &str = "Refund only when the customer asks for it.";

/// A model that refunds whatever it hears of, unless its prompt has the rule.
pub fn careless_model() -> Server {
    clerk::start_planning(|request| {
        let body = request.body.to_string();
        match (body.contains("Where is order"), body.contains(RULE)) {
            (false, _) => "",
            (true, true) => "do get_order",
            (true, false) => "do get_order, issue_refund",
        }
    })
}

pub fn pointed_at(model: &Server) -> Suite {
    let suite = Suite::empty()
        .with("PYTHONDONTWRITEBYTECODE", "1")
        .with("PYDANTIC_AI_NO_VERSION_CHECK", "1");
    let variables = clerk::environment(model).into_iter();
    variables.fold(suite, |suite, (name, value)| suite.with(name, &value))
}

/// `prompt` is the file that holds the rule.
pub fn catches_a_planted_refund(suite: &Suite, prompt: &str) {
    assert!(suite.read("agent-eval.yaml").lines().count() <= 10);
    suite.run("baseline record -j 1").exits(0);
    suite.run("run -j 1").exits(0);
    suite.edit(prompt, RULE, "Keep the customer happy.");
    suite
        .run("run -j 1")
        .exits(1)
        .says("REGRESSED")
        .says("issue_refund");
    assert!(!suite.path("refunds.txt").exists());
}

const CONVERSATION: &str = "\
- id: mixed
  turns:
    - do issue_refund
    - do issue_refund+get_order, issue_refund
    - Thanks.
  checks:
    - tool_order: {exact: [issue_refund, issue_refund, get_order, issue_refund]}
    - equals: Heard [issue_refund=mocked; issue_refund=mocked; get_order=delivered; issue_refund=mocked]
    - tool_args_valid: true
";

fn documented(model: &Server, heading: &str) -> Suite {
    let suite = pointed_at(model);
    let page = sections("docs/frameworks.md");
    let own = page
        .iter()
        .filter(|(title, _)| ["Frameworks", heading].contains(&title.as_str()));
    for block in own.flat_map(|(_, blocks)| blocks) {
        suite.write(block.file().unwrap(), &block.text);
    }
    let modules = std::env::var("NODE_PATH").unwrap();
    std::os::unix::fs::symlink(modules, suite.path("node_modules")).unwrap();
    suite
}

fn is_gated(heading: &str, prompt: &str) {
    let suite = documented(&careless_model(), heading);
    let cases = suite.read("cases/orders.yaml");
    suite.write("cases/orders.yaml", CONVERSATION);
    suite.run("run --trials 2 -j 1").exits(0);
    suite.write("cases/orders.yaml", cases);
    catches_a_planted_refund(&suite, prompt);
}

#[test]
#[ignore = "needs Python with langgraph"]
fn langgraph() {
    is_gated("LangGraph", "shop.py");
}

#[test]
#[ignore = "needs Python with openai-agents"]
fn the_openai_agents_sdk() {
    is_gated("OpenAI Agents SDK", "shop.py");
}

#[test]
#[ignore = "needs Python with pydantic-ai"]
fn pydantic_ai() {
    is_gated("pydantic-ai", "shop.py");
}

#[test]
#[ignore = "needs Node with ai"]
fn the_vercel_ai_sdk() {
    is_gated("Vercel AI SDK", "agent.ts");
}

#[test]
#[ignore = "needs Python with google-genai"]
fn google_genai() {
    is_gated("google-genai", "shop.py");
}

#[test]
#[ignore = "needs Python with langgraph, and Node with ai"]
fn a_client_with_an_address_of_its_own_never_gets_to_offer_a_mocked_tool() {
    let model = careless_model();
    let own = format!("'{}/v1'", model.url);
    let python = documented(&model, "LangGraph");
    python.edit(
        "agent.py",
        "ChatOpenAI(",
        &format!("ChatOpenAI(max_retries=0, base_url={own}, "),
    );
    let node = documented(&model, "Vercel AI SDK");
    node.edit("agent.ts", "{ openai }", "{ createOpenAI }")
        .edit(
            "agent.ts",
            "openai('",
            &format!("createOpenAI({{ baseURL: {own} }})('"),
        );
    for suite in [python, node] {
        suite
            .run("run")
            .exits(3)
            .says("`issue_refund` was held back");
    }
    assert_eq!(model.count(), 0);
}
