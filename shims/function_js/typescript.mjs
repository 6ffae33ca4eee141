// Lets Node import TypeScript as projects write it: with the project's tsx, or else by itself.

import { existsSync, readFileSync, statSync } from 'node:fs';
import modules from 'node:module';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { Unusable } from './errors.mjs';

/** @type {any} Its hooks are newer than the oldest Node that runs this. */
const newer = modules;

/** @param {string} file */
export async function enable(file) {
  const options = [...process.execArgv, process.env.NODE_OPTIONS].join(' ');
  if (process.versions.bun || process.versions.deno || /\b(tsx|ts-node|swc-node|jiti)\b/.test(options)) return;
  const tsx = findTsx(file);
  if (tsx) {
    const config = nearest('tsconfig.json', dirname(file));
    if (config) process.env.TSX_TSCONFIG_PATH ??= config;
    await import(pathToFileURL(tsx).href);
  } else if (newer.registerHooks && newer.stripTypeScriptTypes && !file.endsWith('x')) {
    newer.registerHooks({ resolve, load });
  } else if (!/strip-types|transform-types|--import|--loader/.test(options)) {
    throw new Unusable(
      `Node ${process.versions.node} cannot run this TypeScript by itself, and the project has no tsx`,
      'run `npm install --save-dev tsx`, or set `interpreter` to a program that runs TypeScript',
    );
  }
}

/** @param {string} file */
function findTsx(file) {
  try {
    return modules.createRequire(file).resolve('tsx');
  } catch {
    return undefined;
  }
}

/**
 * @param {string} name
 * @param {string} folder
 * @returns {string | undefined}
 */
function nearest(name, folder) {
  if (existsSync(join(folder, name))) return join(folder, name);
  return dirname(folder) === folder ? undefined : nearest(name, dirname(folder));
}

/**
 * `./tools` and `./tools.js` both mean tools.ts.
 * @param {string} specifier
 * @param {any} context
 * @param {Function} next
 */
function resolve(specifier, context, next) {
  if (!/^\.\.?(\/|$)/.test(specifier) || !/^file:.*\.[cm]?ts$/.test(context.parentURL)) return next(specifier, context);
  const endings = ['', '.ts', '.js', '/index.ts', '/index.js'];
  const spellings = [specifier.replace(/\.([cm]?)js$/, '.$1ts'), ...endings.map((ending) => specifier + ending)];
  const found = spellings.find((each) => isFile(new URL(each, context.parentURL)));
  return next(found ?? specifier, context);
}

/** @param {URL} url */
const isFile = (url) => existsSync(url) && statSync(url).isFile();

/**
 * Node's own loader refuses enums, and `import` in a package that is not of the type `module`.
 * @param {string} url
 * @param {any} context
 * @param {Function} next
 */
function load(url, context, next) {
  if (!/^file:.*\.[cm]?ts$/.test(url)) return next(url, context);
  const source = withoutTypes(readFileSync(fileURLToPath(url), 'utf8'), url);
  const isModule = url.endsWith('.mts') || /^\s*(import\s*[\s{*'"]|export\s*[\s{*])/m.test(source);
  return { format: isModule ? 'module' : 'commonjs', source, shortCircuit: true };
}

/**
 * Stripping leaves every line where it was, so it is tried first.
 * @param {string} source
 * @param {string} sourceUrl
 */
function withoutTypes(source, sourceUrl) {
  try {
    return newer.stripTypeScriptTypes(source, { sourceUrl });
  } catch (/** @type {any} */ error) {
    if (error.code !== 'ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX') throw error;
    process.setSourceMapsEnabled(true);
    return newer.stripTypeScriptTypes(source, { mode: 'transform', sourceMap: true, sourceUrl });
  }
}
