agent: {replay: replies.jsonl}
judge: {replay: verdicts.jsonl}
baseline: {transcripts: true}
