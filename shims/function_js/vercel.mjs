// The Vercel AI SDK: an Agent, and the results of generateText, streamText and generateObject.

import * as traffic from './traffic.mjs';

/** @typedef {import('./answers.mjs').Turn} Turn */

/** @param {any} value */
export const isAgent = (value) => typeof value?.generate === 'function' && 'tools' in value && 'stream' in value;

/** @param {any} value */
export const isResult = (value) =>
  typeof value === 'object' &&
  value !== null &&
  (('steps' in value && 'totalUsage' in value && 'response' in value) ||
    ('object' in value && 'toJsonResponse' in value));

/**
 * @param {{toolCallId: string, toolName: string}} call
 * @param {object} output
 */
const resultOf = ({ toolCallId, toolName }, output) => ({
  role: 'tool',
  content: [{ type: 'tool-result', toolCallId, toolName, output }],
});

/**
 * A case's own messages, which are OpenAI's.
 * @param {any[]} messages
 */
function asModelMessages(messages) {
  const asked = messages.flatMap((message) => message.tool_calls ?? []);
  return messages.map(({ role, content, tool_calls, tool_call_id }) => {
    if (role === 'tool') {
      const toolName = asked.find((call) => call.id === tool_call_id)?.function.name;
      return resultOf({ toolCallId: tool_call_id, toolName }, { type: 'text', value: content });
    }
    if (!tool_calls) return { role, content };
    const calls = tool_calls.map((/** @type {any} */ call) => ({
      type: 'tool-call',
      toolCallId: call.id,
      toolName: call.function.name,
      input: JSON.parse(call.function.arguments),
    }));
    return { role, content: content ? [{ type: 'text', text: content }, ...calls] : calls };
  });
}

/**
 * A history cannot go on from a call that was held for approval.
 * @param {any[]} messages
 */
function denials(messages) {
  const parts = messages.flatMap((message) => message.content);
  const answered = new Set(parts.filter((part) => part.type === 'tool-result').map((part) => part.toolCallId));
  const held = parts.filter((part) => part.type === 'tool-call' && !answered.has(part.toolCallId));
  return held.map((call) => resultOf(call, { type: 'execution-denied' }));
}

/** @param {any} agent */
export function runnerOf(agent) {
  return async (/** @type {Turn} */ turn) => {
    const { request, kept } = turn;
    const said = { role: 'user', content: request.input };
    const messages = kept.history ? [...kept.history, said] : asModelMessages(request.messages);
    const result = await agent.generate({
      messages,
      onStepFinish: (/** @type {any} */ step) => {
        turn.messages = step.response.messages;
      },
    });
    const own = result.responseMessages ?? result.response.messages;
    kept.history = [...messages, ...own, ...denials(own)];
    return result;
  };
}

/**
 * A stream that fails still ends as if it were whole, and says so only in a part.
 * @param {AsyncIterable<any>} parts
 * @param {Turn} turn
 */
async function drain(parts, turn) {
  turn.messages = [];
  for await (const part of parts) {
    if (part.type === 'error') throw part.error;
    if (part.type === 'abort') throw new Error('the stream was aborted');
    if (/^tool-(call|result)$/.test(part.type)) turn.messages.push(part);
  }
}

/** @param {any} result */
async function answerOf(result) {
  try {
    return result.object ?? (await result.output) ?? (await result.text);
  } catch (/** @type {any} */ error) {
    // There is no `output` when the last step ended in a call.
    if (!/NoOutput(Generated|Specified)/.test(error?.name)) throw error;
    return result.text;
  }
}

/**
 * @param {any} result
 * @param {Turn} turn
 */
export async function read(result, turn) {
  const parts = result.fullStream;
  if (parts) await drain(parts, turn);
  /** @type {any[]} */
  const steps = (await result.steps) ?? [result];
  turn.messages = (await result.responseMessages) ?? (await result.response).messages ?? [];
  const models = new Set(steps.map((step) => step.response?.modelId));
  // A result says nothing of the models that ran before it or inside its tools.
  const isWhole = traffic.calls.length <= steps.length && steps.every((step) => step.usage?.inputTokens);
  const usage = {
    input_tokens: steps.reduce((sum, step) => sum + step.usage?.inputTokens, 0),
    output_tokens: steps.reduce((sum, step) => sum + step.usage?.outputTokens, 0),
  };
  return {
    output: await answerOf(result),
    messages: turn.messages,
    tool_calls: [],
    tool_calls_partial: traffic.isOutOfSight() && traffic.calls.filter(Boolean).length > steps.length,
    usage: isWhole ? usage : undefined,
    model: models.size === 1 ? [...models][0] : undefined,
  };
}
