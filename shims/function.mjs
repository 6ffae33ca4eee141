// Runs one JavaScript function as an agent-eval worker. The last arguments are MODULE FUNCTION RESET.

import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

// The openai and anthropic packages share these names, so neither needs importing here.
const OUTAGES = ['RateLimitError', 'APIConnectionError', 'APIConnectionTimeoutError', 'InternalServerError'];
// An error in the middle of a stream has a general class, and only its type tells. A bad key is no fault of the agent's either.
const OUTAGE_TYPES = [
  'overloaded_error',
  'api_error',
  'rate_limit_error',
  'server_error',
  'authentication_error',
  'invalid_api_key',
];
// Nor is a missing key, as on a fork's pull request.
const NO_KEY = /Missing credentials\. Please pass|Could not resolve authentication method/;
const UNAVAILABLE = 75;

const [moduleName, functionName, resetName] = process.argv.splice(1).slice(-3);
const marker = process.env.AGENT_EVAL_MARKER;
delete process.env.AGENT_EVAL_MARKER;
const home = process.cwd();
const write = process.stdout.write.bind(process.stdout);

/**
 * Anything else on stdout lacks the marker, and is kept as the log.
 * @param {object} reply
 */
const send = (reply) => write(`\n${marker}${JSON.stringify(reply)}\n`);

/**
 * Frameworks wrap the SDKs' errors, so the causes count too.
 * @param {any} error
 * @returns {boolean}
 */
const isOutage = (error, depth = 0) =>
  Boolean(error) &&
  depth < 10 &&
  (OUTAGES.includes(error.constructor?.name) ||
    NO_KEY.test(error.message) ||
    [error.type, error.code, error.error?.error?.type].some((type) => OUTAGE_TYPES.includes(type)) ||
    isOutage(error.cause, depth + 1));

/** @param {any} value */
const asReply = (value) =>
  value && typeof value === 'object' && ['output', 'messages', 'error'].some((key) => key in value)
    ? value
    : { output: value };

const loaded = await import(pathToFileURL(resolve(moduleName)).href).catch((error) => {
  console.error(error);
  process.exit(isOutage(error) ? UNAVAILABLE : 1);
});

/**
 * @param {string} name
 * @returns {Function}
 */
function exported(name) {
  const found = loaded[name] ?? loaded.default?.[name];
  if (typeof found !== 'function') throw new Error(`${moduleName} exports no function named ${name}`);
  return found;
}

const run = exported(functionName);
const reset = resetName ? exported(resetName) : undefined;
send({});

for await (const line of createInterface({ input: process.stdin })) {
  const request = JSON.parse(line);
  try {
    process.chdir(request.workspace ?? home);
    if (request.turn === 1) await reset?.();
    send({ ...asReply(await run(request.input, request)), id: request.id });
  } catch (error) {
    console.error(error);
    send({ id: request.id, error: { kind: isOutage(error) ? 'unavailable' : 'crashed', message: String(error) } });
  }
  process.chdir(home);
}
process.exit(0);
