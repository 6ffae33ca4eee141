// The variables and the folder that the agent finds itself with.

import { createRequire, syncBuiltinESMExports } from 'node:module';
import { resolve } from 'node:path';

/**
 * Where the upstream is only assumed, going on would send one provider's key to another.
 * @param {string} name
 * @param {string} url
 * @param {string | null | undefined} assumed
 */
function refuseAnotherHost(name, url, assumed) {
  if (assumed && !url.startsWith(assumed)) {
    throw new Error(`the agent sets ${name} itself; give \`observe\` that address, as in \`{openai: URL}\``);
  }
}

/** Keeps the addresses that agent-eval set, which dotenv's `override` would replace. */
export function pin() {
  /** @type {Map<string | symbol, string | null>} */
  const pinned = new Map(Object.entries(JSON.parse(process.env.AGENT_EVAL_PINNED ?? '{}')));
  if (!pinned.size) return;
  process.env = new Proxy(process.env, {
    set(variables, name, value) {
      if (!pinned.has(name)) return Reflect.set(variables, name, value);
      if (value && value !== Reflect.get(variables, name)) {
        refuseAnotherHost(String(name), String(value), pinned.get(name));
        console.error(`agent-eval kept ${String(name)} as it was, to observe the agent`);
      }
      return true;
    },
    deleteProperty: (variables, name) => pinned.has(name) || Reflect.deleteProperty(variables, name),
  });
  syncBuiltinESMExports();
}

/**
 * What a module opens is the workspace's. A file that it only reads, such as a prompt, may be the project's.
 * @param {string | null} workspace
 * @param {() => Promise<any>} importer
 */
export async function importingIn(workspace, importer) {
  if (!workspace) return importer();
  const fs = createRequire(import.meta.url)('node:fs');
  let home = process.cwd();
  /** @param {any} file */
  function either(file) {
    const isOnlyAtHome = typeof file === 'string' && home && !fs.existsSync(file) && fs.existsSync(resolve(home, file));
    return isOnlyAtHome ? resolve(home, file) : file;
  }
  // These stay in place, since a module may keep them.
  for (const [owner, name] of [
    [fs, 'readFileSync'],
    [fs.promises, 'readFile'],
  ]) {
    const usual = owner[name];
    owner[name] = (/** @type {any} */ file, /** @type {any} */ options) => usual(either(file), options);
  }
  syncBuiltinESMExports();
  process.chdir(workspace);
  try {
    return await importer();
  } finally {
    home = '';
  }
}
