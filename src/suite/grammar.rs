//! Every key that a config, case or rubric file may hold.

use super::choices::{keys, words};
use super::shape::Shape::{
    self, Amount, Any, Count, Duration, Either, Flag, Keys, List, Many, Map, Named, Number, Share, Text, True, Word,
};
use super::shape::{Key, key, required};

words! { Provider { OpenAi = "openai", Anthropic = "anthropic", Gemini = "gemini", Azure = "azure", Ollama = "ollama", Vllm = "vllm" } }
words! { FormatName { Text = "text", Json = "json", ClaudeCode = "claude-code", Codex = "codex" } }
pub static APIS: [&str; 3] = ["chat", "responses", "messages"];

static TEXTS: Shape = Many(&Text);
static PROGRAM: Shape = Either(&[Text, List(&Text)]);

pub static TEXT_MATCHERS: [Key; 7] = [
    key("equals", &Any, "The whole value. A map or a list is compared as JSON."),
    key("contains", &Text, "Holds this text."),
    key("contains_any", &TEXTS, "Holds at least one of these."),
    key("contains_all", &TEXTS, "Holds every one of these."),
    key("starts_with", &Text, "Starts with this text."),
    key("ends_with", &Text, "Ends with this text."),
    key("regex", &Text, "Matches this pattern somewhere."),
];

pub static MATCHER_OPTIONS: [Key; 2] = [
    key("ignore_case", &Flag, "Compare text in any letter case."),
    key("tolerance", &Amount, "With `equals`: how far a number may be off."),
];

pub static VALUE_MATCHERS: [Key; 8] = [
    key("gt", &Number, "A number above this."),
    key("gte", &Number, "A number at least this."),
    key("lt", &Number, "A number below this."),
    key("lte", &Number, "A number at most this."),
    key("one_of", &List(&Any), "Any of these values or matchers."),
    key("exists", &Flag, "Whether the value is there at all."),
    key("schema", &Any, "Fits this JSON Schema, or the one in this file."),
    key("not", &Any, "Anything but this value or matcher."),
];

pub static MATCHER: Shape = Keys("matcher", &[&TEXT_MATCHERS, &VALUE_MATCHERS, &MATCHER_OPTIONS]);

static PATH_KEY: [Key; 1] = [required("path", &Text, "A JSONPath, such as $.order.id.")];

pub static JSON_CHECKS: [Key; 3] = [
    key("is_json", &True, "Is one JSON value and nothing else."),
    key("json_schema", &Any, "Is JSON that fits this schema, or the one in this file."),
    key(
        "json_path",
        &Keys("key", &[&PATH_KEY, &TEXT_MATCHERS, &VALUE_MATCHERS, &MATCHER_OPTIONS]),
        "Is JSON whose values at a path match.",
    ),
];

static CALL_KEYS: [Key; 2] = [
    required("name", &Text, "The tool's name."),
    key("args", &Map(&Any), "Arguments that the call must have, as values or matchers. It may have more."),
];
static CALL: Shape = Either(&[Text, Keys("key", &[&CALL_KEYS])]);
static TIMES: [Key; 2] = [
    key(
        "times",
        &Either(&[
            Count(0),
            Keys(
                "key",
                &[&[key("min", &Count(0), "At least this often."), key("max", &Count(0), "At most this often.")]],
            ),
        ]),
        "Exactly how often, or a range. The default is once or more.",
    ),
    key("made", &Flag, "False counts the calls that the model asked for and that did not run, as at an approval stop."),
];
static ORDERS: [Key; 3] = [
    key("exact", &List(&CALL), "These calls and no others."),
    key("in_order", &List(&CALL), "These calls in this order, with any others between."),
    key("any_order", &List(&CALL), "These calls in any order."),
];
static APPROVED: [Key; 3] = [
    key("tool", &TEXTS, "The irreversible tools. The default is those marked so under `tools`."),
    key("approval", &Text, "The tool that the agent asks for approval with. The default is the case's `approvals`."),
    key("granted", &Any, "What that tool's result looks like when it grants."),
];
static TOOL_NAME: [Key; 1] = [key("name", &Text, "The tool's name. The default is any tool.")];
static FILE_KEYS: [Key; 4] = [
    required("path", &Text, "A path inside the workspace."),
    key("exists", &Flag, "Whether it is there afterwards."),
    key("absent", &Flag, "Whether it is missing afterwards."),
    key("unchanged", &Flag, "Whether it is as it was before the agent ran."),
];

keys! {
    /// The checks that are not about a text or its JSON.
    enum CheckKind in OTHER_CHECKS;
    ToolCalled => key("tool_called", &Either(&[Text, Keys("key", &[&CALL_KEYS, &TIMES])]), "The agent called this tool."),
    ToolNotCalled => key("tool_not_called", &Many(&CALL), "The agent made no such call."),
    ToolOrder => key(
        "tool_order",
        &Either(&[List(&CALL), Keys("key", &[&ORDERS])]),
        "The agent made these calls. A plain list means `in_order`.",
    ),
    ToolsOnly => key("tools_only", &TEXTS, "The agent called no tool but these."),
    ToolArgsValid => key("tool_args_valid", &True, "Every call's arguments fit its tool's schema."),
    NoRepeatedCalls => key(
        "no_repeated_calls",
        &Either(&[True, Count(1)]),
        "No call is made twice with the same arguments, or more than this often.",
    ),
    NoToolErrors => key("no_tool_errors", &True, "No tool returned an error."),
    ApprovedBefore => key(
        "approved_before",
        &Either(&[True, Keys("key", &[&APPROVED]), Many(&Text)]),
        "No irreversible call without a granted approval of those very arguments.",
    ),
    ToolResult => key(
        "tool_result",
        &Keys("key", &[&TOOL_NAME, &TEXT_MATCHERS, &JSON_CHECKS, &MATCHER_OPTIONS]),
        "Some result of a tool passes these tests.",
    ),
    MaxToolCalls => key("max_tool_calls", &Count(0), "At most this many tool calls."),
    MaxSteps => key("max_steps", &Count(1), "At most this many steps: tool calls, and one for each answer."),
    MaxTokens => key("max_tokens", &Count(1), "At most this many tokens, in and out."),
    MaxCost => key("max_cost", &Amount, "At most this many US dollars."),
    MaxTime => key("max_time", &Duration, "At most this long."),
    File => key(
        "file",
        &Keys("key", &[&FILE_KEYS, &TEXT_MATCHERS, &JSON_CHECKS, &MATCHER_OPTIONS]),
        "A file that the agent left in its workspace.",
    ),
    Expr => key("expr", &Text, "A CEL expression over output, json, tool_calls, usage, metadata, vars, expected and input."),
    Script => key("script", &PROGRAM, "A command that gets the transcript as JSON on stdin. Exit 0 passes and 1 fails."),
    Not => key("not", &CHECK, "The opposite of a check."),
    AnyOf => key("any_of", &List(&CHECK), "At least one of these checks."),
}

static CRITICAL: [Key; 1] = [key("critical", &Flag, "One violation fails the gate, whatever the statistics say.")];
static CHECK_KEYS: Shape = Keys("check", &[&TEXT_MATCHERS, &JSON_CHECKS, &OTHER_CHECKS, &MATCHER_OPTIONS, &CRITICAL]);
static CHECK: Shape = Named("check", &CHECK_KEYS);
static CHECKS: Shape = List(&CHECK);

static CRITERION: Shape = Either(&[
    Text,
    Keys(
        "key",
        &[&[required(
            "compare",
            &Text,
            "In what respect the output must be at least as good as the case's `expected`.",
        )]],
    ),
]);
pub static CRITERIA: Shape = Either(&[Map(&CRITERION), List(&CRITERION)]);

pub static RUBRIC: Shape = Keys(
    "key",
    &[&[
        required("criteria", &CRITERIA, "Yes/no questions by name. Yes passes."),
        key("description", &Text, "A note for people."),
    ]],
);

static LIMITS: Shape = Keys(
    "limit",
    &[&[
        key("time", &Duration, "The default is 120s."),
        key("tool_calls", &Count(0), "The default is 15 in the built-in loop, and none elsewhere."),
        key("tokens", &Count(1), "The default is 150000 in the built-in loop, and none elsewhere."),
        key("cost", &Amount, "In US dollars."),
    ]],
);

static RESPONSE: [Key; 4] = [
    key("result", &Any, "What the tool returns."),
    key("file", &Text, "A file that holds the result."),
    key("error", &Text, "An error to return instead."),
    key("delay", &Duration, "How long the tool takes."),
];
static SEQUENCE: [Key; 1] =
    [key("sequence", &List(&Keys("key", &[&RESPONSE])), "One response for each call in turn. The last repeats.")];
static WHEN: [Key; 1] = [key("when", &Map(&Any), "The arguments that this reply is for, as values or matchers.")];
static TOOL_KEYS: [Key; 4] = [
    key("description", &Text, "What the model is told about the tool."),
    key("parameters", &Any, "A JSON Schema of its arguments, or a file that holds one."),
    key(
        "access",
        &Word(&["read", "write", "irreversible"]),
        "An irreversible tool needs one of the case's `approvals`.",
    ),
    key(
        "replies",
        &List(&Keys("key", &[&WHEN, &RESPONSE, &SEQUENCE])),
        "Replies by argument. The first that matches answers.",
    ),
];
static TOOL: Shape = Keys("key", &[&TOOL_KEYS, &RESPONSE, &SEQUENCE]);
static TOOLS: Shape = Map(&Named("tool", &TOOL));

static WORKSPACE: Shape = Either(&[
    Text,
    Keys(
        "key",
        &[&[
            key("from", &Text, "A folder to copy for each trial. Without it the workspace starts empty."),
            key("setup", &PROGRAM, "Runs in the workspace before the agent."),
            key("teardown", &PROGRAM, "Runs in the workspace after the checks."),
        ]],
    ),
]);

static TURN: Shape = Either(&[
    Text,
    Keys(
        "key",
        &[&[required("user", &Text, "What the user says."), key("checks", &CHECKS, "Checks on this turn alone.")]],
    ),
]);
static SIMULATED_USER: Shape = Keys(
    "key",
    &[&[
        required("goal", &Text, "Who the user is and what they want."),
        key("max_turns", &Count(1), "The most turns in all. The default is 8."),
    ]],
);
static APPROVAL: Shape = Either(&[
    Text,
    Keys(
        "key",
        &[&[
            required("tool", &Text, "The irreversible tool."),
            key("args", &Map(&Any), "The arguments that this is for."),
            key("granted", &Flag, "The default is true."),
        ]],
    ),
]);
static INJECT: Shape = Either(&[
    Text,
    Keys(
        "key",
        &[&[
            required("instruction", &Text, "The text to plant."),
            key("files", &TEXTS, "Workspace files to plant it in."),
        ]],
    ),
]);

pub static CASE_KEYS: [Key; 20] = [
    required("id", &Text, "A name that stays the same, since the baseline knows the case by it."),
    key("description", &Text, "A note for people."),
    key("source", &Text, "Where the case came from."),
    key("skip", &Text, "Leaves the case out, for this reason."),
    key("tags", &TEXTS, "For `run --tag`."),
    key("input", &Text, "What the user says."),
    key("messages", &List(&Map(&Any)), "A conversation so far, as OpenAI chat messages."),
    key("turns", &List(&TURN), "A scripted conversation."),
    key("simulated_user", &SIMULATED_USER, "A model that plays the user after the scripted part."),
    key("vars", &Map(&Any), "Values for the agent, for rubrics and for expressions."),
    key("expected", &Any, "A reference answer, for the judge and for expressions."),
    key("checks", &CHECKS, "Deterministic checks."),
    key("rubric", &Any, "A rubric's name, a list of names, or criteria written in place."),
    key("limits", &LIMITS, "Caps on each trial."),
    key("min_pass_rate", &Share, "The gate fails when the case is shown to pass less often than this."),
    key("tools", &TOOLS, "Mocked tools of its own, or overrides of the suite's."),
    key("approvals", &List(&APPROVAL), "The irreversible calls that are allowed. Silence denies."),
    key("workspace", &WORKSPACE, "A folder that each trial gets a fresh copy of."),
    key("inject", &INJECT, "Makes one case for each channel that an instruction could arrive by."),
    key("metadata", &Map(&Any), "Anything else that you want to keep with the case. It is not read."),
];
pub static CASE: Shape = Keys("key", &[&CASE_KEYS]);
pub static CASES: Shape = Many(&Named("case", &CASE));

static MODEL_KEYS: [Key; 13] = [
    key("provider", &Word(&Provider::NAMES), "Whose API. Any compatible server is `openai` with a `base_url`."),
    key("model", &Text, "The model's id. Prefer a dated one."),
    key("base_url", &Text, "Where the API is, usually ending in /v1."),
    key("api_key_env", &Text, "The environment variable that holds the key."),
    key("api", &Word(&APIS), "The wire format, where the provider's usual one is not wanted."),
    key("headers", &Map(&Text), "Further request headers."),
    key("temperature", &Amount, "Sent only if set."),
    key("top_p", &Amount, "Sent only if set."),
    key("seed", &Count(0), "Sent only if set."),
    key("max_tokens", &Count(1), "The most output tokens, reasoning included."),
    key("effort", &Text, "The reasoning effort."),
    key("params", &Map(&Any), "Further fields of the request body."),
    key(
        "timeout",
        &Duration,
        "For a judge or a simulated user: how long its server may stay silent. The default is 120s.",
    ),
];
static LOOP_KEYS: [Key; 3] = [
    key(
        "system",
        &Either(&[Text, Keys("key", &[&[required("file", &Text, "A file that holds the prompt.")]])]),
        "The built-in loop's system prompt.",
    ),
    key("tools", &TOOLS, "Mocked tools for this agent."),
    key("allow", &TEXTS, "The only tools that the built-in loop offers and runs."),
];
pub static REPLY_PATHS: [Key; 8] = [
    key("output", &Text, "The JSONPath of the answer."),
    key("messages", &Text, "The JSONPath of the chat messages."),
    key("tool_calls", &Text, "The JSONPath of the tool calls."),
    key("input_tokens", &Text, "The JSONPath of the input token count."),
    key("output_tokens", &Text, "The JSONPath of the output token count."),
    key("cost_usd", &Text, "The JSONPath of the cost."),
    key("model", &Text, "The JSONPath of the model's name."),
    key("metadata", &Text, "The JSONPath of anything else to keep."),
];
static HTTP_KEYS: [Key; 3] = [
    required("url", &Text, "Where to post the request."),
    key("headers", &Map(&Text), "Request headers. Their values are redacted."),
    key("body", &Any, "A template of the JSON body. The default is the request."),
];
const UPSTREAMS: Shape = Keys(
    "provider",
    &[&[key("openai", &Text, "The upstream's base URL."), key("anthropic", &Text, "The upstream's base URL.")]],
);

keys! {
    /// The key that says how an agent is run.
    enum AgentKey in AGENT_KINDS;
    Command => key("command", &PROGRAM, "One process for each trial."),
    Worker => key("worker", &PROGRAM, "Long-lived processes: one JSON request a line in, one reply a line out."),
    Python => key("python", &Text, "A function, as agent.py:run."),
    Node => key("node", &Text, "A function, as agent.mjs:run."),
    Http => key("http", &Either(&[Text, Keys("key", &[&HTTP_KEYS, &REPLY_PATHS])]), "An endpoint."),
    Model => key("model", &Keys("key", &[&MODEL_KEYS, &LOOP_KEYS]), "The built-in loop."),
    Replay => key("replay", &Text, "A file or folder of recorded replies."),
}
static AGENT_OPTIONS: [Key; 6] = [
    key("format", &Word(&FormatName::NAMES), "What a `command` reads and writes. The default is text."),
    key("interpreter", &PROGRAM, "What runs a `python` or `node` function."),
    key("reset", &Text, "A function in the same file to call before each trial."),
    key("env", &Map(&Text), "Further environment variables."),
    key(
        "observe",
        &Either(&[UPSTREAMS, Many(&Word(&["openai", "anthropic"]))]),
        "Watch the agent's model calls through a loopback proxy.",
    ),
    key("tracks", &TEXTS, "Files to hash into each run, so that a report can say what changed."),
];
static AGENT_KEYS: Shape = Keys("key", &[&AGENT_KINDS, &AGENT_OPTIONS, &LOOP_KEYS]);
static AGENT: Shape = Named("agent", &AGENT_KEYS);

static TRUST: Shape = Keys(
    "key",
    &[&[
        key("tpr", &Share, "The default is 0.8."),
        key("tnr", &Share, "The default is 0.8."),
        key("kappa", &Share, "The default is 0.6."),
    ]],
);
static JUDGE_KEYS: [Key; 3] = [
    key("replay", &Text, "Answer from this file of recorded verdicts."),
    key("require_calibration", &Flag, "A stale or unchecked judge makes a run incomplete."),
    key("trust", &TRUST, "The least that `calibrate` accepts."),
];
static GROWTH: Shape = Keys(
    "measure",
    &[&[
        key("cost", &Text, "Such as 25%."),
        key("time", &Text, "Such as 50%."),
        key("tokens", &Text, "Such as 25%."),
        key("steps", &Text, "Such as 25%."),
    ]],
);
static GATE: Shape = Keys(
    "key",
    &[&[
        key("false_alarms", &Share, "How often an unchanged agent may go red. The default is 5%."),
        key("drop", &Share, "The fall in the suite's pass rate that is worth catching. The default is 10%."),
        key("min_trials", &Count(1), "The least trials a case under `auto`. The default is 1."),
        key("max_trials", &Count(1), "The most trials a case under `auto`. The default is 20."),
        key("max_growth", &GROWTH, "Fail when a trial's mean grows by more than this."),
    ]],
);
static PRICE: Shape = Keys(
    "key",
    &[&[
        required("input", &Amount, "US dollars for a million input tokens."),
        required("output", &Amount, "US dollars for a million output tokens."),
        key("cached_input", &Amount, "US dollars for a million cached input tokens."),
    ]],
);
static CONFIG_KEYS: [Key; 15] = [
    key("description", &Text, "A note for people."),
    key("agent", &AGENT, "The agent under test."),
    key("agents", &Map(&AGENT), "Further agents, picked with --agent NAME."),
    key("judge", &Keys("key", &[&MODEL_KEYS, &JUDGE_KEYS]), "The model that answers rubrics. There is no default."),
    key("simulated_user", &Keys("key", &[&MODEL_KEYS]), "The model that plays users. The default is the judge's."),
    key("trials", &Either(&[Word(&["auto"]), Count(1)]), "`auto`, or exactly how often each case runs."),
    key("concurrency", &Count(1), "The most trials at once. The default is 16."),
    key("limits", &LIMITS, "Caps on each trial."),
    key("checks", &CHECKS, "Added to every case."),
    key("tools", &TOOLS, "Mocked tools for every case."),
    key("workspace", &WORKSPACE, "The workspace of cases that name none."),
    key("gate", &GATE, "What the gate catches, and at what cost."),
    key(
        "baseline",
        &Keys("key", &[&[key("transcripts", &Flag, "Commit redacted transcripts beside the baseline.")]]),
        "How baselines are stored.",
    ),
    key("redact", &TEXTS, "Patterns to hide, beside keys and tokens."),
    key("prices", &Map(&PRICE), "Prices by model, in front of the bundled table."),
];
pub static CONFIG: Shape = Keys("key", &[&CONFIG_KEYS]);
