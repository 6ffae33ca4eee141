//! Reads checks.

use std::path::{Component, Path};
use std::sync::Arc;

use super::grammar::{JSON_CHECKS, OTHER_CHECKS, TEXT_MATCHERS};
use super::loader::Loader;
use crate::check::expression;
use crate::node::{Field, Node};
use crate::spec::check::{Budget, CallPattern, Check, Content, FileTest, Order, Test, ToolTest};

pub fn check_names() -> impl Iterator<Item = &'static str> + Clone {
    content_names().chain(OTHER_CHECKS.iter().map(|key| key.name))
}

fn content_names() -> impl Iterator<Item = &'static str> + Clone {
    TEXT_MATCHERS.iter().chain(&JSON_CHECKS).map(|key| key.name)
}

impl Loader<'_> {
    /// The checks under `owner`'s `checks` key.
    pub fn checks(&mut self, owner: &Node) -> Vec<Check> {
        owner.list_at("checks").iter().filter_map(|node| self.check(node)).collect()
    }

    fn check(&mut self, node: &Node) -> Option<Check> {
        self.files_read.clear();
        let (name, field, test) = self.test(node)?;
        let written = node
            .fields()
            .iter()
            .filter(|field| field.key != "critical")
            .map(|field| (&field.key, field.value.json()))
            .collect();
        let critical = node.flag_at("critical") == Some(true);
        Some(Check { name, test, critical, span: field.span.clone(), key: self.seal(&written) })
    }

    fn inner_test(&mut self, node: &Node) -> Option<Test> {
        if let Some(flag) = node.field("critical") {
            return self.refuse(
                flag.span.error("`critical` has no effect on a part of a check"),
                "move it out, beside `not` or `any_of`",
            );
        }
        self.test(node).map(|(_, _, test)| test)
    }

    fn test<'n>(&mut self, node: &'n Node) -> Option<(&'static str, &'n Field, Test)> {
        let options = ["critical", "ignore_case", "tolerance"];
        if node.is_map() && node.fields().iter().all(|field| options.contains(&field.key.as_str())) {
            return self.refuse(
                node.error("this list item names no check"),
                "put `critical` or `ignore_case` under its check, with no `- ` of its own",
            );
        }
        let (name, field) = self.one_of(node, check_names(), "start each check with its own `- `")?;
        let is_text = TEXT_MATCHERS.iter().any(|key| key.name == name);
        for (option, applies) in [("ignore_case", is_text), ("tolerance", name == "equals")] {
            if let Some(stray) = node.field(option).filter(|_| !applies) {
                self.report(
                    stray.span.error(format!("`{option}` has no effect beside `{name}`")),
                    "put it right beside the test that it is for",
                );
            }
        }
        let value = &field.value;
        let test = match name {
            _ if content_names().any(|content| content == name) => Test::Output(self.content(field, node)?),
            "max_tool_calls" => Test::Budget(Budget::ToolCalls(value.count()?)),
            "max_steps" => Test::Budget(Budget::Steps(value.count()?)),
            "max_tokens" => Test::Budget(Budget::Tokens(value.count()?)),
            "max_cost" => Test::Budget(Budget::Cost(value.number()?)),
            "max_time" => Test::Budget(Budget::Time(value.duration()?)),
            "file" => Test::File(self.file_test(value)?),
            "expr" => self.expression(value)?,
            "script" => {
                let program = self.program(value)?;
                let sources = self.sources_in(&program.words);
                self.files_read.extend(sources.into_iter().map(|(_, hash)| hash));
                Test::Script(program)
            }
            "not" => Test::Not(Box::new(self.inner_test(value)?)),
            "any_of" | "tool_not_called" if value.is_list() && value.items().is_empty() => {
                return self.refuse(field.span.error(format!("`{name}` has an empty list")), "list at least one");
            }
            "any_of" => Test::AnyOf(
                value
                    .items()
                    .iter()
                    .map(|item| self.inner_test(item))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .collect::<Option<_>>()?,
            ),
            "tool_not_called" => Test::Tool(ToolTest::NotCalled(self.calls(value)?)),
            _ => Test::Tool(self.tool_test(name, field)?),
        };
        Some((name, field, test))
    }

    fn content(&mut self, field: &Field, owner: &Node) -> Option<Content> {
        match field.key.as_str() {
            "is_json" => Some(Content::IsJson),
            "json_schema" => self.matcher(field, owner, false).map(Content::Json),
            "json_path" => {
                let source = field.value.get("path")?;
                let (path, matcher) = (self.json_path(source), self.matchers(&field.value));
                Some(Content::JsonPath { source: source.text()?.to_owned(), path: path?, matcher: matcher? })
            }
            _ => self.matcher(field, owner, true).map(Content::Text),
        }
    }

    fn contents(&mut self, node: &Node) -> Option<Vec<Content>> {
        node.fields()
            .iter()
            .filter(|field| content_names().any(|name| name == field.key))
            .map(|field| self.content(field, node))
            .collect()
    }

    fn expression(&mut self, node: &Node) -> Option<Test> {
        let source = node.text()?.trim().to_owned();
        if !self.expressions.contains_key(&source) {
            match expression::compile(&source) {
                Ok(program) => self.expressions.insert(source.clone(), Arc::new(program)),
                Err(why) => {
                    return self.refuse(
                        node.error(format!("invalid expression: {why}")),
                        "expressions are CEL, as in `json.total < 100 && size(tool_calls) > 0`",
                    );
                }
            };
        }
        Some(Test::Expression { program: self.expressions[&source].clone(), source })
    }

    /// A path that cannot leave the workspace.
    pub fn inner_path(&mut self, node: &Node) -> Option<String> {
        let path = node.text()?.trim_start_matches("./").trim_end_matches('/');
        if path.is_empty()
            || !Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
            || path.contains('*')
        {
            return self.refuse(
                node.error("this is not one path inside the workspace"),
                "write a relative path with no `..` or `*`, such as `src/main.py`",
            );
        }
        Some(path.to_owned())
    }

    fn file_test(&mut self, node: &Node) -> Option<FileTest> {
        let exists = match self.one_of(node, ["exists", "absent"].into_iter(), "keep one of them") {
            Some((name, field)) => field.value.flag()? == (name == "exists"),
            None => true,
        };
        let test = FileTest {
            path: self.inner_path(node.get("path")?)?,
            exists,
            unchanged: node.flag_at("unchanged"),
            content: self.contents(node)?,
        };
        if !exists && (test.unchanged.is_some() || !test.content.is_empty()) {
            return self.refuse(
                node.error("a file that is absent has no content to test"),
                "remove the other tests, or `absent`",
            );
        }
        Some(test)
    }

    fn call(&mut self, node: &Node) -> Option<CallPattern> {
        let name = node.get("name").unwrap_or(node);
        if name.text()?.trim().is_empty() {
            return self.refuse(name.error("the tool's name is empty"), "name a tool");
        }
        let arguments = match node.get("args") {
            Some(args) => Some(self.arguments(args)?),
            None => None,
        };
        Some(CallPattern { name: name.text()?.to_owned(), arguments })
    }

    fn calls(&mut self, node: &Node) -> Option<Vec<CallPattern>> {
        node.items().iter().map(|item| self.call(item)).collect()
    }

    fn tool_test(&mut self, name: &str, field: &Field) -> Option<ToolTest> {
        let node = &field.value;
        let cannot_fail = || field.span.error("this cannot fail, so it checks nothing");
        Some(match name {
            "tool_called" => {
                let (least, most) = match node.get("times") {
                    None => (1, None),
                    Some(range) if range.is_map() => (range.count_at("min").unwrap_or(0), range.count_at("max")),
                    Some(times) => (times.count()?, times.count()),
                };
                match most {
                    None if least == 0 => return self.refuse(cannot_fail(), "set `min` to 1 or more, or set `max`"),
                    Some(most) if most < least => {
                        return self.refuse(field.span.error("`max` is below `min`"), "swap them");
                    }
                    _ => ToolTest::Called {
                        call: self.call(node)?,
                        least,
                        most,
                        held: node.flag_at("made") == Some(false),
                    },
                }
            }
            "tool_order" => {
                let (order, calls) =
                    match self.one_of(node, ["exact", "in_order", "any_order"].into_iter(), "keep one of them") {
                        Some(("exact", calls)) => (Order::Exact, &calls.value),
                        Some(("any_order", calls)) => (Order::AnyOrder, &calls.value),
                        Some((_, calls)) => (Order::InOrder, &calls.value),
                        None if node.is_list() => (Order::InOrder, node),
                        None if node.is_map() && node.fields().is_empty() => {
                            return self.refuse(cannot_fail(), "list the calls");
                        }
                        None => return None,
                    };
                if calls.items().is_empty() && order != Order::Exact {
                    return self.refuse(cannot_fail(), "list the calls");
                }
                ToolTest::Order(order, self.calls(calls)?)
            }
            "tools_only" => ToolTest::Only(node.strings()),
            "tool_args_valid" => ToolTest::ArgumentsValid,
            "no_repeated_calls" => ToolTest::NoRepeats(node.count().unwrap_or(1)),
            "no_tool_errors" => ToolTest::NoErrors,
            "approved_before" if node.flag() == Some(false) => {
                return self.refuse(cannot_fail(), "write `true`, or remove the check");
            }
            "approved_before" => ToolTest::Approved {
                tools: if node.is_map() || node.flag().is_some() { node.strings_at("tool") } else { node.strings() },
                by: node.string_at("approval"),
                granted: node.get("granted").and_then(|granted| self.pattern(granted)),
            },
            _ => match self.contents(node)? {
                content if content.is_empty() && node.is_map() => {
                    return self.refuse(cannot_fail(), "add a test, such as `contains`");
                }
                content => ToolTest::Result { name: node.string_at("name"), content },
            },
        })
    }
}
