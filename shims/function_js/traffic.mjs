// Watches the model calls that this process makes, for those that neither a result nor the proxy shows.

const MODEL_PATH = /(\/chat\/completions|\/responses|\/v1\/messages|generateContent|\/language-model)(\?|$)/i;

/**
 * For each model call of this turn, whether the model was offered tools.
 * @type {boolean[]}
 */
export const calls = [];

/**
 * The same for those that went around the proxy of an observed agent.
 * @type {boolean[]}
 */
const stray = [];
/**
 * The mocked tools that such a call would have offered. It is not sent.
 * @type {string[]}
 */
const heldBack = [];
const proxies = Object.keys(JSON.parse(process.env.AGENT_EVAL_PINNED ?? '{}')).map((name) => `${process.env[name]}`);
/** @type {string[]} */
const mocked = JSON.parse(process.env.AGENT_EVAL_MOCKED ?? '[]');

export function beginTurn() {
  for (const seen of [calls, stray, heldBack]) seen.length = 0;
}

/** Whether a call that offered tools may have gone by without the proxy. */
export const isOutOfSight = () => !proxies.length || stray.includes(true);

/** @param {string} body */
function refuseMocked(body) {
  const offered = [...body.matchAll(/"name":\s*"([^"]*)"/g)].map((found) => found[1]);
  const tool = mocked.find((name) => offered.includes(name));
  if (!tool) return;
  heldBack.push(tool);
  throw new Error(`agent-eval did not send a request that offers the mocked ${tool} past its proxy`);
}

/**
 * Adds what the agent cannot know. One that lists its calls vouches for every model that it used.
 * @param {Record<string, any>} reply
 */
export function withDoubts(reply) {
  if (heldBack.length) return { ...reply, error: { kind: 'unmocked', tool: heldBack[0] } };
  const isPartial = stray.includes(true) && stray.length < calls.length && !reply.tool_calls && !reply.messages;
  return isPartial ? { ...reply, tool_calls_partial: true } : reply;
}

export function watch() {
  const usual = globalThis.fetch;
  if (!usual) return;
  globalThis.fetch = async (address, options) => {
    const body = options?.body;
    if (typeof body !== 'string' || !MODEL_PATH.test(String(address))) return usual(address, options);
    const isStray = proxies.length > 0 && !proxies.some((proxy) => String(address).startsWith(proxy));
    if (isStray) refuseMocked(body);
    const response = await usual(address, options);
    const offersTools = /"tools":\s*\[\s*\{/.test(body);
    if (response.ok) calls.push(offersTools);
    if (response.ok && isStray) stray.push(offersTools);
    return response;
  };
}
