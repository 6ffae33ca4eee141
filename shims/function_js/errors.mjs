// An error, as agent-eval and as a reader of the log need it.

import { inspect } from 'node:util';

const MOST_CAUSES = 10;

/** What the config names cannot be run. */
export class Unusable extends Error {
  /**
   * @param {string} cause
   * @param {string} help
   */
  constructor(cause, help) {
    super(cause);
    this.help = help;
  }
}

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
export function failure(error) {
  if (error instanceof Unusable) return { message: error.message, help: error.help };
  console.error(error);
  return { message: error instanceof Error ? String(error) : inspect(error), raised: describe(error) };
}
