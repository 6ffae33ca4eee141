// The workload in workload.json, for promptfoo.

const { cases, checks, judged } = require('./workload.json');

const assertions = (n) =>
  [{ type: 'contains', value: `ORD-${n}` }, { type: 'regex', value: 'ORD-[0-9]+' }, { type: 'is-json' }].slice(
    0,
    checks,
  );
const rubric = { type: 'llm-rubric', value: 'The reply confirms the order.', provider: 'openai:chat:judge' };

module.exports = {
  providers: ['openai:chat:agent'],
  prompts: ['Refund order ORD-{{n}}'],
  tests: Array.from({ length: cases }, (_, n) => ({
    vars: { n },
    assert: [...assertions(n), ...(judged ? [rubric] : [])],
  })),
};
