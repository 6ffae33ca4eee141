// Runs one JavaScript function as an agent-eval worker. The last arguments are MODULE FUNCTION RESET.

import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { inspect } from 'node:util';

const REPLY_KEYS = ['output', 'messages', 'error'];
const MOST_CAUSES = 10;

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
 * What agent-eval needs to tell an outage from a crash, for an error and each of its causes.
 * @param {any} error
 * @returns {object[]}
 */
function describe(error, depth = 0) {
  if (!error || typeof error !== 'object' || depth === MOST_CAUSES) return [];
  const classes = [String(error.name)];
  for (let kind = Object.getPrototypeOf(error); kind; kind = Object.getPrototypeOf(kind)) {
    classes.push(String(kind.constructor?.name));
  }
  const status = [error.status, error.statusCode].find((code) => Number.isInteger(code) && code >= 100 && code < 600);
  const body = error.responseBody ?? error.error ?? { type: error.type, code: error.code };
  const own = { classes, message: String(error.message), status, body };
  return [own, ...describe(error.lastError ?? error.cause, depth + 1)];
}

/** @param {any} error */
function failure(error) {
  console.error(error);
  return { message: error instanceof Error ? String(error) : inspect(error), raised: describe(error) };
}

/** @param {any} value */
const isData = (value) =>
  typeof value !== 'object' ||
  value === null ||
  value instanceof Date ||
  (Array.isArray(value) && value.every(isData)) ||
  ([Object.prototype, null].includes(Object.getPrototypeOf(value)) && Object.values(value).every(isData));

/**
 * Text or JSON. What an object prints as is never the answer, since it may hold the prompts too.
 * @param {any} value
 */
async function asAnswer(value) {
  const isStream = typeof value === 'object' && (value?.[Symbol.asyncIterator] || typeof value?.next === 'function');
  if (!isStream) {
    if (isData(value)) return value;
    throw new TypeError(`the function returned a ${value.constructor?.name}; return the answer as text, or a reply`);
  }
  let text = '';
  for await (const piece of value) {
    if (typeof piece !== 'string') throw new TypeError("the function yielded something other than the answer's text");
    text += piece;
  }
  return text;
}

/** @param {any} value */
async function asReply(value) {
  const isReply = value && typeof value === 'object' && REPLY_KEYS.some((key) => Object.hasOwn(value, key));
  return isReply ? { ...value, output: await asAnswer(await value.output) } : { output: await asAnswer(value) };
}

const loaded = await import(pathToFileURL(resolve(moduleName)).href).catch((error) => {
  send({ error: failure(error) });
  process.exit(1);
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
    send({ ...(await asReply(await run(request.input, request))), id: request.id });
  } catch (error) {
    send({ id: request.id, error: failure(error) });
  }
  process.chdir(home);
}
process.exit(0);
