//! A Chat Completions stream holds its tokens only if the request asks. Where a limit or a check
//! needs them, the proxy asks, and keeps the extra event from an agent that does not expect it.

use serde_json::Value;

use crate::base::json;

/// `request`, asking for usage. None if it is not streamed, or asks already.
pub(crate) fn ask(request: &[u8]) -> Option<Vec<u8>> {
    let mut body: serde_json::Map<String, Value> = serde_json::from_slice(request).ok()?;
    let is_streamed = body.get("stream")? == true;
    let options = super::object_at(&mut body, "stream_options");
    if !is_streamed || options["include_usage"] == true {
        return None;
    }
    options["include_usage"] = true.into();
    serde_json::to_vec(&body).ok()
}

/// Takes the event that has only usage out of a stream, however the stream is cut into chunks.
#[derive(Default)]
pub(crate) struct Filter {
    unfinished_line: Vec<u8>,
    just_dropped: bool,
}

fn is_usage_only(line: &[u8]) -> bool {
    let data = line
        .strip_prefix(b"data:")
        .filter(|data| memchr::memmem::find(data, b"prompt_tokens").is_some());
    let event = data.and_then(|data| serde_json::from_slice::<Value>(data).ok());
    event.is_some_and(|event| {
        event["usage"].is_object() && json::items(&event["choices"]).is_empty()
    })
}

impl Filter {
    /// What can be passed on now that `chunk` has come.
    pub(crate) fn pass(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut passed = Vec::with_capacity(chunk.len());
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished_line);
                let ends_dropped_event = self.just_dropped && line.trim_ascii().is_empty();
                self.just_dropped = is_usage_only(&line);
                if !self.just_dropped && !ends_dropped_event {
                    passed.extend(line);
                }
            }
        }
        passed
    }

    pub(crate) fn rest(self) -> Vec<u8> {
        self.unfinished_line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_usage_event_goes_wherever_the_chunks_end() {
        let text = "data: {\"choices\": [{}], \"usage\": null}\n\n";
        let stream = format!(
            "{text}data: {{\"choices\": [], \"usage\": {{\"prompt_tokens\": 1}}}}\n\ndata: [DONE]"
        );
        for size in 1..stream.len() {
            let mut filter = Filter::default();
            let mut passed: Vec<u8> = stream
                .as_bytes()
                .chunks(size)
                .flat_map(|chunk| filter.pass(chunk))
                .collect();
            passed.extend(filter.rest());
            assert_eq!(
                String::from_utf8(passed).unwrap(),
                format!("{text}data: [DONE]")
            );
        }
    }
}
