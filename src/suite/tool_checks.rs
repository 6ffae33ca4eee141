//! Reads the checks on tool calls.

use super::loader::Loader;
use crate::domain::spec::check::{CallPattern, Order, ToolTest};
use crate::input::node::{Field, Node};

const ORDERS: [(&str, Order); 3] = [
    ("exact", Order::Exact),
    ("in_order", Order::Subsequence),
    ("any_order", Order::Unordered),
];

impl Loader<'_> {
    fn cannot_fail(&mut self, field: &Field, help: &str) -> Option<ToolTest> {
        self.refuse(
            field.span.error("this cannot fail, so it checks nothing"),
            help,
        )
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
        Some(CallPattern {
            name: name.text()?.to_owned(),
            arguments,
        })
    }

    pub(crate) fn calls(&mut self, node: &Node) -> Option<Vec<CallPattern>> {
        node.items().iter().map(|item| self.call(item)).collect()
    }

    pub(crate) fn tool_called(&mut self, field: &Field) -> Option<ToolTest> {
        let node = &field.value;
        let (least, most) = match node.get("times") {
            None => (1, None),
            Some(range) if range.is_map() => {
                (range.count_at("min").unwrap_or(0), range.count_at("max"))
            }
            Some(times) => (times.count()?, times.count()),
        };
        if most.is_none() && least == 0 {
            return self.cannot_fail(field, "set `min` to 1 or more, or set `max`");
        }
        if most.is_some_and(|most| most < least) {
            return self.refuse(field.span.error("`max` is below `min`"), "swap them");
        }
        Some(ToolTest::Called {
            call: self.call(node)?,
            least,
            most,
            held: node.flag_at("made") == Some(false),
        })
    }

    pub(crate) fn tool_order(&mut self, field: &Field) -> Option<ToolTest> {
        let node = &field.value;
        let (order, calls) = match self.one_of(
            node,
            ORDERS.iter().map(|(name, _)| *name),
            "keep one of them",
        ) {
            Some((name, calls)) => (ORDERS.iter().find(|(own, _)| *own == name)?.1, &calls.value),
            None if node.is_list() => (Order::Subsequence, node),
            None if node.is_map() && node.fields().is_empty() => {
                return self.cannot_fail(field, "list the calls");
            }
            None => return None,
        };
        if calls.items().is_empty() && order != Order::Exact {
            return self.cannot_fail(field, "list the calls");
        }
        Some(ToolTest::Order(order, self.calls(calls)?))
    }

    pub(crate) fn approved_before(&mut self, field: &Field) -> Option<ToolTest> {
        let node = &field.value;
        if node.flag() == Some(false) {
            return self.cannot_fail(field, "write `true`, or remove the check");
        }
        Some(ToolTest::Approved {
            tools: if node.is_map() || node.flag().is_some() {
                node.strings_at("tool")
            } else {
                node.strings()
            },
            by: node.string_at("approval"),
            granted: node
                .get("granted")
                .and_then(|granted| self.pattern(granted)),
        })
    }

    pub(crate) fn tool_result(&mut self, field: &Field) -> Option<ToolTest> {
        let node = &field.value;
        let content = self.contents(node)?;
        if content.is_empty() && node.is_map() {
            return self.cannot_fail(field, "add a test, such as `contains`");
        }
        Some(ToolTest::Result {
            name: node.string_at("name"),
            content,
        })
    }
}
