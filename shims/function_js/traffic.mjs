// Counts the model calls that this process makes, to tell whether a framework's result covers them all.

const MODEL_PATH = /(\/chat\/completions|\/responses|\/v1\/messages|generateContent|\/language-model)(\?|$)/i;

/**
 * For each model call of this turn, whether the model was offered tools.
 * @type {boolean[]}
 */
export const calls = [];

export function watch() {
  const usual = globalThis.fetch;
  if (!usual) return;
  globalThis.fetch = async (address, options) => {
    const response = await usual(address, options);
    if (response.ok && typeof options?.body === 'string' && MODEL_PATH.test(String(address))) {
      calls.push(/"tools":\s*\[\s*\{/.test(options.body));
    }
    return response;
  };
}
