// What a function returned, as a reply.

import * as vercel from './vercel.mjs';

/**
 * @typedef {object} Turn
 * @property {any} request
 * @property {any} kept Lasts for the trial.
 * @property {any[]} [messages] What the agent has done so far, which counts however the turn ends.
 */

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

/**
 * @param {any} value
 * @param {Turn} turn
 */
export async function asReply(value, turn) {
  if (vercel.isResult(value)) return vercel.read(value, turn);
  const isObject = value && typeof value === 'object';
  const isReply = isObject && (Object.hasOwn(value, 'output') || Object.hasOwn(value, 'messages') || value.error);
  if (!isReply) return { output: await asAnswer(value) };
  const output = await value.output;
  if (!vercel.isResult(output)) return { ...value, output: await asAnswer(output) };
  const result = await vercel.read(output, turn);
  return { ...result, ...value, output: result.output };
}

/**
 * JSON has no NaN, Infinity or BigInt, and null in their place would say that nothing was there.
 * @param {object} reply
 */
export function toJson(reply) {
  return JSON.stringify(reply, (_, value) =>
    typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value,
  );
}
