import { all, type DeadLetter, type Evidence, first, type Invocation, type Try } from './history.js';
import type { Call } from './programs/program.js';
import { PERMANENT_FLAWS, partsOf } from './scenario.js';
import { HOUR_MS, MINUTE_MS } from './virtual-time.js';
import {
  byMessage,
  hasCommitted,
  isDisturbed,
  isHindered,
  mayHaveBeenTried,
  OUTAGE_LANES,
  type Visit,
  visitsOf,
} from './visits.js';

/** How long a stalled invocation, or a request that timed out, can still take effect. */
const LONGEST_ECHO_MS = 500_000;
/** A failure this recent still bears witness to an outage. */
const WITNESS_MS = 45 * MINUTE_MS;

interface Case extends Evidence {
  readonly visits: readonly Visit[];
  readonly messages: ReadonlyMap<string, readonly Visit[]>;
}

/** A dead letter is beyond help or has reached a limit, and no message is left to the redrive policy. */
export function* patience(evidence: Evidence): Generator<string> {
  const visits = visitsOf(evidence);
  const known = { ...evidence, visits, messages: byMessage(visits) };
  for (const letter of evidence.deadLetters) {
    // A batch can hold two copies of a job, and the letter does not say which it is.
    const last = visits.filter((visit) => isSourceOf(letter, visit));
    if (letter.by === 'redrive policy') {
      // The latest delivery may be a late copy of an earlier receive, and the last receive may have come twice.
      const mostReceives = Math.max(...last.map(({ receiveCount }) => receiveCount));
      const isExcused = last.some((visit) => visit.receiveCount === mostReceives && isDisturbed(visit));
      if (!isExcused) yield `${letter.job} was left to the redrive policy`;
    } else if (!letter.requestId) {
      yield `${letter.job} was dead-lettered without a reason`;
    } else if (!last.some((visit) => isBeyondHelp(known, letter, visit) || hasReachedALimit(known, letter, visit))) {
      yield `${letter.job} was dead-lettered as ${letter.reason}, before its attempts, its wait or its queue ran out`;
    }
  }
}

function isSourceOf(letter: DeadLetter, { job, messageId, invocation }: Visit): boolean {
  return letter.by === 'redrive policy'
    ? messageId === letter.messageId && invocation.startedAt <= letter.at
    : job === letter.job && invocation.requestId === letter.requestId;
}

function isBeyondHelp({ scenario, ending, history, visits }: Case, { reason, at }: DeadLetter, visit: Visit): boolean {
  const { content, tries } = visit;
  const rivals = [...scenario.jobs.values()].filter(({ id, key }) => key === content.key && id !== content.id);
  // A stalled invocation can send its letter after later ones have run.
  const runs = visits.flatMap((one) => (one.job === visit.job ? one.tries : [])).filter((one) => one.startedAt <= at);
  return (
    PERMANENT_FLAWS.includes(content.flaw) ||
    rivals.some(({ id }) => ending.timesApplied.has(id)) ||
    tries.some(({ end, answers }) => end === 'refused for good' || answers.includes('out of bounds')) ||
    (reason === 'KeyReused' && first(history, 'to be edited', content.id) < Infinity) ||
    (reason === 'GivenUp' && all(history, 'to be given up').some(({ messageId }) => messageId === visit.messageId)) ||
    // The checker `steps` sees to it that the code has changed.
    (reason === 'StepsChanged' && runs.length > 1) ||
    (reason === 'CallOutcomeUnknown' &&
      runs.length > 1 &&
      partsOf(content).some((part) => part.kind === 'call' && needsAPerson(part, runs, history)))
  );
}

/** A lookup never does, and a repeat only after 23 hours or a refusal. */
function needsAPerson({ id, ifUnknown }: Call, runs: readonly Try[], history: Case['history']): boolean {
  const spanMs =
    Math.max(...runs.map(({ endedAt = 0 }) => endedAt)) - Math.min(...runs.map(({ startedAt }) => startedAt));
  if (ifUnknown !== 'repeat') return ifUnknown !== 'look up';
  return spanMs >= 23 * HOUR_MS || first(history, 'turned down', id) < Infinity;
}

function hasReachedALimit(known: Case, { at }: DeadLetter, last: Visit): boolean {
  const { maxAttempts, maxWaitMs, maxReceiveCount, retentionMs } = last.rules;
  const ofMessage = known.messages.get(last.messageId) as Visit[];
  const own = ofMessage.slice(0, ofMessage.indexOf(last) + 1);
  if (last.receiveCount >= maxReceiveCount) return true;
  if (at >= last.sentAt + retentionMs - Math.min(retentionMs / 4, HOUR_MS)) return true;
  const tried = own.filter(mayHaveBeenTried);
  if (tried.length < maxAttempts) return false;
  if (tried.includes(last) && at - waitingSince(known, tried[0] as Visit) >= maxWaitMs) return true;
  return own.filter((visit) => mayCount(known, visit)).length >= maxAttempts;
}

/** From its first try or, on a FIFO queue, from when it first stood behind another's. */
function waitingSince({ visits }: Case, firstTry: Visit): number {
  const { isFifo, lane, sentAt, invocation } = firstTry;
  const isInGroup = (other: Visit): boolean => other.invocation.queue === invocation.queue && other.lane === lane;
  const mayHaveFailed = (other: Visit): boolean => isDisturbed(other) || other.tries.some((one) => !hasCommitted(one));
  const ahead = isFifo ? visits.find((other) => isInGroup(other) && mayHaveFailed(other)) : undefined;
  return Math.max(sentAt, (ahead ?? firstTry).invocation.startedAt);
}

/** Whether this visit may have been the message's own fault. A dependency's error never is, whatever else commits. */
function mayCount(known: Case, visit: Visit): boolean {
  const { tries, invocation, leftMarked } = visit;
  const ranAlone = invocation.deliveries.every(
    (other) => other.tries === tries || other.tries.every(({ end }) => end !== 'cut off' && end !== 'hung'),
  );
  // A mark that could not be taken back looks like a crash, and so does a crash that no message caused.
  if (leftMarked && (isHindered(visit) || (ranAlone && tries.some(({ end }) => end === 'killed')))) return true;
  // A refusal for good uses an attempt too, which shows if its dead letter cannot be sent.
  const isRefused = ({ end, errors, answers }: Try): boolean =>
    end === 'refused for good' || errors.includes('own') || answers.some((answer) => answer !== 'committed');
  const unexplained = tries.find(({ errors, end }) => errors.includes('unmarked') || (end === 'hung' && ranAlone));
  return tries.some(isRefused) || (unexplained !== undefined && !isInOutage(known, visit, unexplained));
}

/** Five lanes of its route were failing, each since after the route's last commit, with no fault to hide that. */
function isInOutage({ visits, messages, deadLetters }: Case, visit: Visit, failure: Try): boolean {
  const { invocation, route } = visit;
  if (isDisturbed(visit)) return false;
  const siblings = visits.filter((other) => other.route === route && other.invocation.startedAt <= invocation.endedAt);
  const lastCommitAt = Math.max(
    ...siblings
      .filter(({ tries }) => tries.some(hasCommitted))
      .map((other) => other.invocation.endedAt + (isHindered(other) ? LONGEST_ECHO_MS : 0)),
  );
  const isKnownFailure = (other: Invocation, { end, errors, endedAt = Infinity }: Try): boolean =>
    (end === 'hung' ||
      (end === 'threw' &&
        errors.length > 0 &&
        errors.every((error) => error === 'unmarked' || error === "dependency's"))) &&
    (other === invocation ? endedAt <= (failure.endedAt as number) : other.endedAt < invocation.startedAt);
  // A failure is judged once the store has answered, and a lane that has gone to the DLQ by then is not being retried.
  const ownLetter = deadLetters.find((letter) => letter.by !== 'redrive policy' && isSourceOf(letter, visit));
  const judgedBy = ownLetter?.at ?? invocation.endedAt;
  const hasLeft = (other: Visit): boolean =>
    deadLetters.some(
      ({ job, at }) =>
        siblings.some((one) => one.job === job && one.lane === other.lane) &&
        at >= (other.tries[0] as Try).startedAt &&
        at < judgedBy,
    );
  const witnesses = siblings.filter(
    (other) =>
      !other.content.program &&
      !isDisturbed(other) &&
      other.invocation.startedAt > invocation.endedAt - WITNESS_MS &&
      (messages.get(other.messageId) as Visit[])[0].invocation.startedAt > lastCommitAt &&
      other.tries.some((one) => isKnownFailure(other.invocation, one)) &&
      !hasLeft(other),
  );
  return new Set(witnesses.map(({ lane }) => lane)).size >= OUTAGE_LANES;
}
