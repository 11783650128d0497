import { all, type Evidence } from './history.js';
import { type Job, tankChange } from './scenario.js';

export function fitsTank({ scenario }: Evidence, level: number, job: Job): boolean {
  const after = level + tankChange(job);
  return after >= 0 && after <= scenario.stock;
}

/** The tank stays within its bounds in some serial order, and a message is refused only at a level that it would break. */
export function* bounds(evidence: Evidence): Generator<string> {
  const { scenario, history, ending, deadLetters, invocations } = evidence;
  const jobOf = ({ job }: { job: string }): Job => scenario.jobs.get(job) as Job;
  const changes = all(history, 'applied').filter((event) => tankChange(jobOf(event)) !== 0);
  const levels = [{ level: 0, from: 0, until: Infinity }];
  let now = levels[0] as (typeof levels)[number];
  for (const [transaction, at] of new Map(changes.map((event) => [event.transaction, event.at]))) {
    const jobs = changes.filter((event) => event.transaction === transaction).map(jobOf);
    if (!fitInSomeOrder(evidence, now.level, jobs)) {
      yield `${jobs.map(({ id }) => id).join(' and ')} broke a bound, with the tank at ${now.level} of ${scenario.stock}`;
    }
    now.until = at;
    now = { level: jobs.reduce((level, job) => level + tankChange(job), now.level), from: at, until: Infinity };
    levels.push(now);
  }
  if (ending.tank !== now.level) yield `the tank holds ${ending.tank}, and its applied jobs add up to ${now.level}`;

  for (const letter of deadLetters) {
    if (letter.by !== 'runtime' || letter.reason !== 'ConditionFailed' || tankChange(jobOf(letter)) === 0) continue;
    const startedAt = invocations.find(({ requestId }) => requestId === letter.requestId)?.startedAt ?? 0;
    const met = levels.filter(({ from, until }) => from <= letter.at && until >= startedAt);
    if (met.every(({ level }) => fitsTank(evidence, level, jobOf(letter)))) {
      yield `${letter.job} was refused, though the tank had room for it throughout`;
    }
  }
}

function fitInSomeOrder(evidence: Evidence, level: number, jobs: readonly Job[]): boolean {
  const canGoFirst = (job: Job, at: number): boolean =>
    fitsTank(evidence, level, job) && fitInSomeOrder(evidence, level + tankChange(job), jobs.toSpliced(at, 1));
  return jobs.length === 0 || jobs.some(canGoFirst);
}

/** Whoever commits under a lock has seen all that was committed under it before: the seats go 1, 2, 3. */
export function* locks({ scenario, history, ending }: Evidence): Generator<string> {
  const booked = new Map<string, number>();
  for (const { job } of all(history, 'applied')) {
    const { work, account } = scenario.jobs.get(job) as Job;
    if (work !== 'book') continue;
    const [seat, next] = [ending.seats.get(job), (booked.get(account) ?? 0) + 1];
    booked.set(account, next);
    if (seat !== next) yield `${job} took seat ${seat} of ${account}, and the next was ${next}`;
  }
}
