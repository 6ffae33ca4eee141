// A shop's agent in the Vercel AI SDK. As a command: vercel_agent.cjs FUNCTION, with the question on stdin.

const { appendFileSync, readFileSync } = require('node:fs');
const { openai } = require('@ai-sdk/openai');
const { generateText, stepCountIs, streamText, ToolLoopAgent, tool } = require('ai');
const { z } = require('zod');

function lookUp({ id }) {
  if (id === 'missing') throw new Error('There is no such order.');
  return 'delivered';
}

function settings(prompt, needsApproval = false) {
  const inputSchema = z.object({ id: z.string() });
  const refund = ({ id }) => {
    appendFileSync('refunds', `${id}\n`);
    return 'refunded';
  };
  const tools = {
    get_order: tool({ inputSchema, execute: lookUp }),
    issue_refund: tool({ inputSchema, needsApproval, execute: refund }),
  };
  return { model: openai('m'), prompt, tools, stopWhen: stepCountIs(5), maxRetries: 0 };
}

exports.vercel = async (question) => (await generateText(settings(question))).text;

exports.vercel_streamed = async function* (question) {
  for await (const part of streamText({ ...settings(question), model: openai.chat('m') }).fullStream) {
    if (part.type === 'error') throw part.error;
    if (part.type === 'text-delta') yield part.text;
  }
};

exports.vercel_awaited = (question) => streamText(settings(question)).text;

exports.vercel_held = async (question) => {
  await generateText(settings(question, true));
  return 'That needs approval.';
};

exports.vercel_result = (question) => generateText(settings(question));

exports.vercel_stream = (question) => streamText(settings(question));

exports.vercel_second_result = async (question) => {
  await generateText(settings(question));
  return generateText(settings('Please look'));
};

exports.vercel_object = new ToolLoopAgent(settings());

exports.vercel_holding = new ToolLoopAgent(settings(undefined, true));

if (require.main === module) {
  exports[process.argv[2]](readFileSync(0, 'utf8')).then(console.log);
}
