// Imports the agent from its project.

import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Unusable } from './errors.mjs';

const MOST_NAMES = 12;

/**
 * Makes ready to import `file`, while the project is still the current folder.
 * @param {string} file
 */
export async function importerOf(file) {
  if (/\.([cm]?ts|[jt]sx)$/.test(file)) await (await import('./typescript.mjs')).enable(file);
  return () => import(pathToFileURL(file).href).catch(withImportLine);
}

/**
 * Node says which file imports what is missing, and not on which line.
 * @param {any} error
 */
function withImportLine(error) {
  const [, missing, importer] = /^Cannot find \w+ '(.+)' imported from (.+)/.exec(error?.message) ?? [];
  const fs = createRequire(import.meta.url)('node:fs');
  if (importer && fs.existsSync(importer)) {
    /** @type {string[]} */
    const lines = fs.readFileSync(importer, 'utf8').split('\n');
    const at = lines.findIndex((line) => /\b(from|import)\b/.test(line) && line.includes(basename(missing)));
    if (at >= 0) console.error(`imported at ${importer}:${at + 1}`);
  }
  throw error;
}

/**
 * An export, or a member of one, with what it belongs to.
 * @param {any} loaded
 * @param {string} dotted
 * @param {string} file
 * @returns {{owner: any, value: any}}
 */
export function member(loaded, dotted, file) {
  const names = dotted.split('.');
  // CommonJS puts its exports under `default`, and a compiler its default export under that again.
  const isNested = names[0] === 'default' ? loaded.default?.default !== undefined : loaded[names[0]] === undefined;
  let value = isNested ? loaded.default : loaded;
  let owner;
  for (const name of names) {
    if (value?.[name] === undefined) {
      const holder = owner ? value : { ...loaded, ...(typeof loaded.default === 'object' ? loaded.default : {}) };
      const known = Object.keys(holder ?? {}).filter((key) => !['__esModule', 'module.exports'].includes(key));
      const help = known.length ? `name one of: ${known.slice(0, MOST_NAMES).join(', ')}` : 'export it';
      throw new Unusable(`${file} exports no \`${dotted}\``, help);
    }
    owner = value;
    value = value[name];
  }
  return { owner, value };
}
