prompts: ['Say {{ word | upper }}{% if mark %}!{% endif %}']
providers: [{id: 'openai:chat:gpt-4.1', config: {temperature: 0}}]
defaultTest: {vars: {mark: true}, assert: [{type: starts-with, value: Say}]}
scenarios:
  - config: [{vars: {word: scene}}]
    tests: [{assert: [{$ref: '#/templates/own'}]}]
tests:
  - {vars: {word: [a, b]}, assert: [{type: not-icontains-any, value: 'x, y'}, {type: regex, value: '\d[\w-]'}]}
  - {vars: {word: c}, assert: [{type: word-count, value: {min: 1, max: 3}}, {type: cost, threshold: 0.1}]}
  - {vars: {word: d}, assert: [{type: assert-set, assert: [{type: llm-rubric, value: Is kind}, {type: is-json}]}]}
templates: {own: {type: equals, value: 'Say {{word}}!'}}
