// Bundled with one patch. It prints the first seed at which the checker finds anything, or nothing.
import { summarise } from '../campaign.js';
import { themeOf } from '../scenario.js';

Error.stackTraceLimit = 0;

const [checker, seeds, theme] = process.argv.slice(2);
for (let seed = 1; seed <= Number(seeds); seed++) {
  if (theme && themeOf(seed) !== theme) continue;
  const found = (await summarise(seed)).violations.find((violation) => violation.checker === checker);
  if (!found) continue;
  console.log(JSON.stringify({ seed, problem: found.problem }));
  break;
}
