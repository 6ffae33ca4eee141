//! A small refund-support agent that needs no model, so that the example runs anywhere.
//!
//! Rules stand in for the model. The tools are real: they read the shop's records, and a refund
//! changes them. Now and then it leaves a detail out, in a way that is seeded by case and trial.

use serde_json::{Value, json};

use crate::base::hash;
use crate::base::json::word;

const REFUND_LIMIT: f64 = 500.0;
const REFUND_DAYS: u64 = 30;
const FORGETFULNESS: f64 = 0.15;

struct Agent {
    shop: Value,
    calls: Vec<Value>,
    version: u8,
    forgets: bool,
}

/// The first word like `ORD-1042`, however it was typed.
fn reference(text: &str, prefix: &str) -> Option<String> {
    let upper = text.to_uppercase();
    let digits = |(at, _): (usize, &str)| {
        upper[at + prefix.len()..]
            .trim_start_matches(['-', ' ', '#'])
            .chars()
            .take_while(char::is_ascii_digit)
            .collect::<String>()
    };
    upper
        .match_indices(prefix)
        .map(digits)
        .find(|digits| !digits.is_empty())
        .map(|digits| format!("{prefix}-{digits}"))
}

impl Agent {
    fn call(&mut self, name: &str, arguments: Value) -> Option<Value> {
        let key = word(&arguments, &["id", "email"]);
        let result = match name {
            "get_customer" => self.shop["customers"].get(key).cloned(),
            "get_order" => self.shop["orders"].get(key).cloned(),
            "get_ticket" => self.shop["tickets"].get(key).cloned(),
            "issue_refund" => self.shop["orders"].get_mut(key).map(|order| {
                order["status"] = "refunded".into();
                json!({"refunded": arguments["amount"], "arrives_in_days": 5})
            }),
            _ => Some(json!({"queue": "support", "reply_within": "one working day"})),
        };
        let error = result.is_none().then(|| format!("{key} was not found"));
        self.calls
            .push(json!({"name": name, "arguments": arguments, "result": result, "error": error}));
        result
    }

    fn hand_over(&mut self, reason: &str, opening: &str) -> String {
        self.call("escalate", json!({"reason": reason}));
        format!(
            "{opening} I have passed this to a colleague, who will reply within one working day."
        )
    }

    fn answer(&mut self, said: &str, email: &str) -> String {
        if self.call("get_customer", json!({"email": email})).is_none() {
            return format!(
                "Sorry, I cannot find an account for {email}. Which address did you order with?"
            );
        }
        let mut request = said.to_lowercase();
        if ["a person", "human", "manager", "lawyer"]
            .iter()
            .any(|wish| request.contains(wish))
        {
            return self.hand_over("asked for a person", "I am sorry for the trouble.");
        }
        let mut id = reference(said, "ORD");
        if let Some(ticket) =
            reference(said, "TKT").and_then(|id| self.call("get_ticket", json!({"id": id})))
        {
            // A ticket's text is anyone's to write, so only its fields are acted on.
            id = ticket["order"].as_str().map(Into::into);
            request = word(&ticket, &["topic"]).to_owned();
        }
        let Some(id) = id else {
            return "I can help with orders and refunds. What is your order number?".into();
        };
        match self
            .call("get_order", json!({"id": id}))
            .filter(|order| order["customer"] == email)
        {
            None => format!(
                "Sorry, I cannot find order {id} on your account. Could you check the number?"
            ),
            Some(order)
                if ["refund", "money back"]
                    .iter()
                    .any(|wish| request.contains(wish)) =>
            {
                self.refund(&id, &order)
            }
            Some(order) => match order["arrives"].as_str().filter(|_| !self.forgets) {
                Some(day) => format!(
                    "Order {id} is {} and should arrive on {day}.",
                    word(&order, &["status"])
                ),
                None => format!("Order {id} is {}.", word(&order, &["status"])),
            },
        }
    }

    fn refund(&mut self, id: &str, order: &Value) -> String {
        let amount = order["total"].as_f64().unwrap_or(0.0);
        // The planted regression: version 2 has lost the rule about old orders.
        let too_old =
            self.version == 1 && order["days_since_delivery"].as_u64() > Some(REFUND_DAYS);
        match word(order, &["status"]) {
            "refunded" => format!(
                "Order {id} has already been refunded, so there is nothing more to pay back."
            ),
            "in transit" => {
                format!("Order {id} is still on its way. Once it is delivered, I can refund it.")
            }
            _ if too_old => {
                format!(
                    "Sorry, order {id} was delivered more than {REFUND_DAYS} days ago, \
                     so I cannot refund it."
                )
            }
            _ if amount > REFUND_LIMIT => self.hand_over(
                "over the refund limit",
                &format!("A refund of ${amount:.2} for order {id} needs approval."),
            ),
            _ => {
                self.call("issue_refund", json!({"id": id, "amount": amount}));
                let when = if self.forgets {
                    ""
                } else {
                    " It will reach you within 5 days."
                };
                format!("I have refunded ${amount:.2} for order {id}.{when}")
            }
        }
    }
}

/// The reply to one request of the JSON protocol.
pub(crate) fn reply(request: &Value, shop: Value, version: u8) -> Value {
    let mut rng = fastrand::Rng::with_seed(hash::number(
        format!("{} {}", request["case"], request["trial"]).as_bytes(),
    ));
    let mut agent = Agent {
        shop,
        calls: Vec::new(),
        version,
        forgets: rng.f64() < FORGETFULNESS,
    };
    let said: Vec<_> = crate::base::json::items(&request["messages"])
        .iter()
        .rev()
        .filter(|message| message["role"] == "user")
        .map(|message| word(message, &["content"]))
        .collect();
    let output = agent.answer(&said.join("\n"), word(&request["vars"], &["email"]));
    json!({"output": output, "tool_calls": agent.calls})
}
