// Builds the report from its data. Text only ever enters the page as text nodes.

const PAGE = 200;
const MARKS = { passed: '✓', failed: '✕', errored: '?' };
const { report, trials } = JSON.parse(document.getElementById('data').textContent);

/**
 * @param {string} spec A tag and its classes, as in `td.tight`.
 * @param {Record<string, any>} attributes Functions become listeners.
 * @param {...any} children
 * @returns {any}
 */
function make(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child || child === 0) element.append(child);
  return element;
}

/** @type {Record<string, (value: number) => string>} */
const SHOW = {
  cost: (value) => `$${Number(value.toPrecision(2))}`,
  time: (value) => (value < 1 ? `${Math.round(value * 1000)}ms` : `${value.toFixed(1)}s`),
  steps: (value) => `${Math.round(value)}`,
};

function header() {
  const switchTheme = () => {
    const style = document.documentElement.style;
    const dark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
    style.colorScheme = dark ? 'light' : 'dark';
  };
  return make(
    `header.${report.tone}`,
    {},
    make('h1', {}, report.headline),
    make('div.quiet', {}, `${report.subtitle} `, make('button', { click: switchTheme }, 'Light / dark')),
    make('p.lead', {}, report.explanation),
    (report.remarks ?? []).map((remark) =>
      make(
        `p.finding.${remark.fails ? 'failed' : 'errored'}`,
        {},
        make('b', {}, remark.fails ? 'Refused ' : 'Review '),
        remark.text,
      ),
    ),
    report.next && make('p.quiet', {}, 'Next: ', make('code', {}, report.next)),
  );
}

/** @param {string[][]} pairs */
const facts = (pairs) =>
  make(
    'dl',
    {},
    pairs.map(([label, text]) => [make('dt', {}, label), make('dd', {}, text)]),
  );

/** @param {any[][]} rows The first is the heading. */
const table = (rows) =>
  make(
    'div.scroll',
    {},
    make(
      'table',
      {},
      rows.map((row, at) =>
        make(
          'tr',
          {},
          row.map((cell) => make(at ? 'td' : 'th', {}, cell)),
        ),
      ),
    ),
  );

/**
 * A histogram of one measure, with failed trials stacked on the passed ones.
 * @param {string} name
 * @param {any[]} trials
 */
function plot(name, trials) {
  const known = trials.filter((trial) => trial[name] !== null);
  const summary = report.measures[name];
  if (!known.length || !summary?.now) return null;
  const top = known.reduce((most, trial) => Math.max(most, trial[name]), 0) || 1;
  const count = name === 'steps' ? Math.min(top + 1, 20) : 20;
  const bins = Array.from({ length: count }, () => ({ errored: 0, failed: 0, passed: 0 }));
  for (const trial of known) bins[Math.round((trial[name] / top) * (count - 1))][trial.outcome]++;
  const tallest = Math.max(...bins.map((bin) => bin.passed + bin.failed + bin.errored));
  const part = ([outcome, size]) =>
    size > 0 && make(`i.${outcome}`, { style: `height:${Math.max((size / tallest) * 100, 2)}%` });
  const describe = (spread) => ['median', 'p95', 'worst'].map((key) => `${key} ${SHOW[name](spread[key])}`).join(', ');
  return make(
    'figure',
    {},
    make('h3', {}, `${name[0].toUpperCase()}${name.slice(1)} a trial`),
    make(
      'div.bars',
      { role: 'img', 'aria-label': describe(summary.now) },
      bins.map((bin) =>
        make('div', { title: `${bin.passed} passed, ${bin.failed} failed` }, Object.entries(bin).map(part)),
      ),
    ),
    make('div.axis', {}, make('span', {}, SHOW[name](0)), make('span', {}, SHOW[name](top))),
    make(
      'figcaption',
      {},
      describe(summary.now),
      summary.baseline && make('div', {}, `baseline: ${describe(summary.baseline)}`),
    ),
  );
}

/**
 * @param {any} trial
 * @param {number | null} partsAt The step at which its calls part from those of the trial beside it.
 */
function transcript(trial, partsAt) {
  const figures = ['time', 'cost'].filter((name) => trial[name] !== null).map((name) => SHOW[name](trial[name]));
  const entry = ({ label, text, step }) => {
    const parts = step === partsAt;
    return make(
      `div.entry.${label}${parts ? '.parts' : ''}`,
      parts ? { title: 'The tool calls part here' } : {},
      make('span', {}, step ? `${parts ? '▸ ' : ''}step ${step}` : label),
      make('pre', {}, text),
    );
  };
  const problem = ({ place, title, expected, actual }) =>
    make(
      `div.finding.${trial.outcome}`,
      {},
      make('b', {}, title),
      ' ',
      make('span.quiet', {}, place),
      expected
        ? facts([
            ['expected', expected],
            ['actual', actual],
          ])
        : make('div', {}, actual),
    );
  const verdict = ({ outcome, question, reason }) =>
    make(`div.finding.${outcome}`, {}, make('b', {}, `judge: ${outcome} `), question, make('div.quiet', {}, reason));
  return make(
    `article.${trial.outcome}`,
    {},
    make(
      'h3',
      {},
      `Trial ${trial.number} ${trial.outcome} `,
      make('span.quiet', {}, [trial.run && `in run ${trial.run}`, ...figures].filter(Boolean).join(' · ')),
    ),
    trial.lines?.map(entry) ?? make('p.quiet', {}, 'Left out to keep this page small; `agent-eval show` has it.'),
    trial.problems.map(problem),
    trial.verdicts.map(verdict),
  );
}

/**
 * A case's row, and under it the transcripts of the trial that is open.
 * @param {any} item
 * @param {boolean} open
 */
function caseRows(item, open) {
  const own = item.trials.filter((trial) => !trial.run);
  const detail = make('tr.detail', { hidden: '' });
  let shown = null;
  const show = (trial) => {
    shown = shown === trial ? null : trial;
    detail.hidden = !shown;
    name.setAttribute('aria-expanded', Boolean(shown));
    for (const [at, cell] of cells.entries()) cell.setAttribute('aria-pressed', own[at] === shown);
    if (!shown) return;
    const other = trials[shown.beside];
    const pair = make('div.pair', {}, transcript(shown, shown.parts_at), other && transcript(other, shown.parts_at));
    detail.replaceChildren(make('td', { colspan: 5 }, pair));
  };
  const move = (event) => {
    const to = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling }[event.key];
    to?.focus();
  };
  const toggle = () => show(shown ?? own.find((trial) => trial.outcome !== 'passed') ?? own[0]);
  const name = make('button.name', { click: toggle, 'aria-expanded': false, title: item.place }, item.id);
  const cells = own
    .slice(0, 2000)
    .map((trial, at) =>
      make(
        `button.cell.${trial.outcome}`,
        { click: () => show(trial), tabindex: at ? -1 : 0, 'aria-label': `Trial ${trial.number} ${trial.outcome}` },
        MARKS[trial.outcome],
      ),
    );
  const meter =
    item.baseline_rate !== null && make('span.meter', {}, make('i', { style: `width:${item.baseline_rate * 100}%` }));
  if (open) toggle();
  const row = make(
    'tr.case',
    {},
    make(`td.tight.${item.tone}`, {}, make('span.status', {}, item.status)),
    make('td', {}, name),
    make('td.tight', {}, item.tally),
    make('td', {}, make('div.cells', { keydown: move }, cells)),
    make('td.tight.quiet', {}, meter, item.context),
  );
  return [row, detail];
}

/**
 * A searchable list that shows a page of rows at a time.
 * @param {string} title
 * @param {string[]} heads
 * @param {Record<string, (item: any) => boolean>} filters
 * @param {any[]} items
 * @param {(item: any) => string} textOf
 * @param {(item: any, first: boolean) => any} rowsOf
 */
function browser(title, heads, filters, items, textOf, rowsOf) {
  const texts = new Map();
  const holds = (item, word) =>
    (texts.get(item) ?? texts.set(item, textOf(item).toLowerCase()).get(item)).includes(word);
  let found = [];
  let listed = 0;
  const extend = () => {
    body.append(...found.slice(listed, listed + PAGE).flatMap((item, at) => rowsOf(item, listed + at === 0)));
    listed += PAGE;
    more.hidden = listed >= found.length;
  };
  const refresh = () => {
    const word = search.value.trim().toLowerCase();
    found = items.filter((item) => filters[filter.value](item) && (!word || holds(item, word)));
    total.textContent = `${found.length} of ${items.length}`;
    body.replaceChildren();
    listed = 0;
    extend();
  };
  const body = make('tbody');
  const total = make('span.quiet', { role: 'status' });
  const more = make('button', { click: extend }, 'Show more');
  const filter = make(
    'select',
    { change: refresh, 'aria-label': 'Filter' },
    Object.keys(filters).map((name) => make('option', {}, name)),
  );
  const search = make('input', {
    type: 'search',
    input: refresh,
    placeholder: 'Search, or press /',
    'aria-label': 'Search',
  });
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  refresh();
  const head = make(
    'thead',
    {},
    make(
      'tr',
      {},
      heads.map((text) => make('th', {}, text)),
    ),
  );
  return make(
    'section',
    {},
    make('div.tools', {}, make('h2', {}, title), total, filter, search),
    make('div.scroll', {}, make('table', {}, head, body)),
    more,
  );
}

function runPage() {
  const cases = new Map(report.cases.map((item) => [item.id, { ...item, trials: [] }]));
  for (const trial of trials) cases.get(trial.case)?.trials.push(trial);
  const own = trials.filter((trial) => !trial.run);
  const having = (outcome) => (item) => item.trials.some((trial) => trial.outcome === outcome);
  const filters = {
    'All cases': () => true,
    'Failing the gate': (item) => item.fails_gate,
    'With failed trials': having('failed'),
    'With errored trials': having('errored'),
    Improved: (item) => item.improved,
  };
  const textsOf = (trial) => [
    trial.lines?.map((line) => line.text),
    [...trial.problems, ...trial.verdicts].map(Object.values),
  ];
  const textOf = (item) => [item.id, item.trials.map(textsOf)].flat(4).join('\n');
  return [
    make(
      'div.columns',
      {},
      make('section', {}, facts([...report.facts, ...report.notes.map((note) => ['Note', note])])),
      make(
        'section.plots',
        {},
        ['cost', 'time', 'steps'].map((name) => plot(name, own)),
      ),
    ),
    browser(
      'Cases',
      ['', 'Case', 'Passed', 'Trials', 'Baseline'],
      filters,
      [...cases.values()],
      textOf,
      (item, first) => caseRows(item, first && item.fails_gate),
    ),
  ];
}

function calibrationPage() {
  const counts = report.confusion;
  const word = (pass) =>
    make(`td.tight.${pass ? 'passed' : 'failed'}`, {}, make('span.status', {}, pass ? 'PASS' : 'FAIL'));
  const rowOf = (item) =>
    make(
      'tr.case',
      {},
      make('td', {}, item.id),
      make('td', {}, item.criterion),
      word(item.human),
      word(item.judge),
      make('td', {}, item.reason),
    );
  const filters = {
    All: () => true,
    'Judge too lenient': (item) => item.judge,
    'Judge too harsh': (item) => item.human,
  };
  const matrix = [
    ['', 'Judge pass', 'Judge fail'],
    ['Human pass', counts.both_pass, counts.human_pass_judge_fail],
    ['Human fail', counts.human_fail_judge_pass, counts.both_fail],
  ];
  return [
    make(
      'div.columns',
      {},
      make(
        'section',
        {},
        make('h2', {}, 'Judge against people'),
        table(matrix),
        report.notes.map((note) => make('p.quiet', {}, note)),
      ),
      report.probes.length > 0 &&
        make(
          'section',
          {},
          make('h2', {}, 'Bias probes'),
          table([['Verdicts that flip when', '', ''], ...report.probes]),
        ),
    ),
    make('section', {}, table(report.scores)),
    browser(
      'Disagreements',
      ['Item', 'Criterion', 'Human', 'Judge', "The judge's reason"],
      filters,
      report.disagreements,
      (item) => `${item.id}\n${item.criterion}\n${item.reason}`,
      rowOf,
    ),
  ];
}

document.body.append(header(), make('main', {}, report.kind === 'run' ? runPage() : calibrationPage()));
