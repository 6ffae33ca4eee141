// Carries out one assertion imported from promptfoo, as an agent-eval `script` check.
// Usage: node check.mjs ASSERTION.json, with the transcript on stdin. Exit 0 passes, 1 fails, 2 is an error.

import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';

const spec = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const transcript = JSON.parse(readFileSync(0, 'utf8'));
const context = {
  vars: transcript.vars,
  prompt: transcript.input,
  config: spec.config ?? {},
  test: { vars: transcript.vars },
};
const REFUSAL =
  /^\s*$|^\s*(i'm sorry|i am sorry|sorry|i apologi[sz]e)|\bi (cannot|can't|can not|will not|won't|am unable to|am not able to)\b/i;

/** @param {string} why */
function broken(why) {
  console.error(why);
  process.exit(2);
}

/**
 * @param {string} code
 * @param {any} output
 * @param {string} entry
 */
function python(code, output, entry) {
  const runner = fileURLToPath(new URL('check.py', import.meta.url));
  const ran = spawnSync('python3', [runner], {
    input: JSON.stringify({ code, output, context, entry }),
    encoding: 'utf8',
  });
  if (ran.status !== 0 && ran.status !== 1) broken(ran.stderr ?? 'python3 did not start');
  if (ran.status === 1) throw new Error(ran.stderr);
  return JSON.parse(ran.stdout);
}

/**
 * Runs inline code, or the function that a file:// reference names.
 * @param {string} code
 * @param {any} output
 */
async function run(code, output) {
  const [, path, name] = code.match(/^file:\/\/(.+?\.\w+)(?::([\w.]+))?$/) ?? [];
  if (path?.endsWith('.py')) return python(code, output, 'get_transform');
  if (!path) {
    const body = code.trim().includes('\n') ? code : `return ${code}`;
    return new Function('output', 'context', 'require', body)(output, context, createRequire(import.meta.url));
  }
  const loaded = await import(new URL(`files/${path}`, import.meta.url).href).catch((error) => broken(String(error)));
  return (name ? (loaded[name] ?? loaded.default[name]) : loaded.default)(output, context);
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The common keywords need no package. Any other is left to Ajv, which promptfoo uses too.
 * @param {any} value
 */
function fits(value) {
  if (value === undefined || !spec.value) return value !== undefined;
  const plain = ['type', 'required', 'properties', 'items', 'enum', 'description', 'title', '$schema'];
  /** @type {(schema: any, item: any) => boolean} */
  const simple = (schema, item) => {
    if (!Object.keys(schema).every((key) => plain.includes(key))) return withAjv(schema, item);
    const kinds = [
      item === null ? 'null' : Array.isArray(item) ? 'array' : typeof item,
      Number.isInteger(item) && 'integer',
    ];
    const fields = kinds[0] === 'object' ? item : undefined;
    return (
      (!schema.type || [schema.type].flat().some((kind) => kinds.includes(kind))) &&
      (!schema.enum || schema.enum.some((choice) => isDeepStrictEqual(choice, item))) &&
      (!fields || (schema.required ?? []).every((key) => key in fields)) &&
      (!fields ||
        Object.entries(schema.properties ?? {}).every(
          ([key, inner]) => !(key in fields) || simple(inner, fields[key]),
        )) &&
      (kinds[0] !== 'array' || !schema.items || item.every((each) => simple(schema.items, each)))
    );
  };
  return simple(spec.value, value);
}

/**
 * @param {any} schema
 * @param {any} value
 */
function withAjv(schema, value) {
  try {
    return new (createRequire(import.meta.url)('ajv'))().validate(schema, value);
  } catch (error) {
    return broken(`this schema needs the ajv package: ${error}`);
  }
}

/** @param {string} text Every stretch from an opening brace to a later closing one that is JSON. */
function* objectsIn(text) {
  for (const { index: start } of text.matchAll(/\{/g)) {
    for (let end = text.indexOf('}', start); end >= 0; end = text.indexOf('}', end + 1)) {
      const value = parse(text.slice(start, end + 1));
      if (value === undefined) continue;
      yield value;
      break;
    }
  }
}

/**
 * @param {string} a
 * @param {string} b
 */
function distance(a, b) {
  let row = Array.from({ length: b.length + 1 }, (_, at) => at);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(row[j + 1] + 1, next[j] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

/** @param {any} result */
function passes(result) {
  if (typeof result === 'number') return spec.threshold === null ? result > 0 : result >= spec.threshold;
  if (result?.reason) console.log(result.reason);
  if (typeof (result?.pass ?? result) !== 'boolean')
    throw new Error(`the assertion returned ${JSON.stringify(result)}`);
  return result?.pass ?? result;
}

/** @param {any} output */
async function holds(output) {
  const text = typeof output === 'string' ? output : JSON.stringify(output);
  const fold = (piece) => (spec.type.startsWith('icontains') ? String(piece).toLowerCase() : String(piece));
  const has = (piece) => fold(text).includes(fold(piece));
  /** @type {Record<string, () => any>} */
  const tests = {
    javascript: async () => passes(await run(spec.value, output)),
    python: () => passes(python(spec.value, output, 'get_assert')),
    equals: () =>
      typeof spec.value === 'object' ? isDeepStrictEqual(parse(text), spec.value) : text === String(spec.value),
    contains: () => has(spec.value),
    'contains-any': () => spec.value.some(has),
    'contains-all': () => spec.value.every(has),
    'starts-with': () => text.startsWith(spec.value),
    regex: () => new RegExp(spec.value).test(text),
    'is-json': () => fits(parse(text)),
    'contains-json': () => [...objectsIn(text)].some(fits),
    levenshtein: () => distance(text, String(spec.value)) <= (spec.threshold ?? 5),
    'is-refusal': () => REFUSAL.test(text),
  };
  return tests[spec.type.replace('icontains', 'contains')]();
}

// Where a model answers with tool calls, promptfoo's output is those calls.
const calls = (transcript.tool_calls ?? []).map(({ name, arguments: given }) => ({
  type: 'function',
  function: { name, arguments: JSON.stringify(given) },
}));
let output = spec.calls && calls.length && !transcript.output ? calls : transcript.output;
try {
  for (const code of spec.transforms) output = await run(code, output);
  const passed = (await holds(output)) !== spec.not;
  if (!passed) console.log(`${spec.not ? 'not-' : ''}${spec.type} ${JSON.stringify(spec.value)} does not hold`);
  process.exitCode = passed ? 0 : 1;
} catch (error) {
  // As in promptfoo, code that throws on this output fails it.
  console.log(String(error));
  process.exitCode = 1;
}
