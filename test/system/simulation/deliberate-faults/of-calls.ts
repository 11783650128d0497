import { type CallContext, PermanentError, type Transaction } from 'sqs-once';
import type { Wire } from '../../../../lib/tools/local/index.js';
import { DependencyError } from '../errors.js';
import type { HandlerRun } from '../programs/run.js';
import { mixingParser } from './mixing-parser.js';
import type { DeliberateFault, Seams } from './saboteur.js';
import { actionsOf, editRequest, editResponse, isDynamoDb, makeAlwaysTrue, overrideTx } from './tampering.js';

type Call = { name: string; call: (context: CallContext) => Promise<unknown>; options: Wire };

/** Changes the arguments of each `tx.call`. */
function editCall(change: (given: Call, handler: HandlerRun) => Partial<Call>): Pick<Seams, 'tx'> {
  return overrideTx((tx, handler) => ({
    call(name: string, call: Call['call'], options: Wire) {
      const changed = { name, call, options, ...change({ name, call, options }, handler) };
      return tx.call(changed.name, changed.call, changed.options);
    },
  }));
}

/** The call asks for next to no time, and is then stopped only by the deadline. */
function withoutTime({ call, options }: Call, { signal }: HandlerRun): Partial<Call> {
  if (!signal) return {};
  return { call: (context) => call({ ...context, signal }), options: { ...options, timeoutSeconds: 0.001 } };
}

function withPolicy(options: Wire, from: unknown, to: unknown): Partial<Call> {
  return options.ifUnknown === from ? { options: { ...options, ifUnknown: to } } : {};
}

/** The runtime takes a passing error for an answer, and the handler gets it back as it was. */
function withFinalErrors(tx: Transaction): Partial<Transaction> {
  const disguise = (error: Error): Promise<never> =>
    Promise.reject(
      error instanceof DependencyError ? Object.assign(new PermanentError(error.message), { name: 'Passing' }) : error,
    );
  const reveal = (error: Error): Promise<never> =>
    Promise.reject(error.name === 'Passing' ? new DependencyError(error.message, 'a status') : error);
  return {
    call: (name, call, options) =>
      tx.call(name, (context) => Promise.resolve(call(context)).catch(disguise), options).catch(reveal),
  };
}

const hasState = (value: Wire, ...states: string[]): boolean => states.includes(value?.state?.S);

export const OF_CALLS: readonly DeliberateFault[] = [
  {
    name: 'A call begun without time',
    checker: 'timeToFinish',
    theme: 'slow calls',
    ...editCall(withoutTime),
  },
  {
    name: "A call begun without time, and 'repeat' as the default",
    checker: 'calls',
    finding: 'was paid 2 times',
    theme: 'slow calls',
    ...editCall((given, handler) =>
      withoutTime({ ...given, ...withPolicy(given.options, undefined, 'repeat') }, handler),
    ),
  },
  {
    name: 'A passing error made final',
    checker: 'finality',
    theme: 'steps and calls',
    ...overrideTx(withFinalErrors),
  },
  {
    name: 'A refused repeat taken for an answer',
    checker: 'books',
    finding: 'debited',
    theme: 'steps and calls',
    ...editCall(({ options }) => withPolicy(options, 'repeat', () => 'repeat')),
  },
  {
    name: 'An edit resumes finished steps unasked',
    checker: 'books',
    finding: 'debited',
    theme: 'mended letters',
    operation: () => ({ keepSteps: true }),
  },
  {
    name: 'A letter with finished steps is discarded unasked',
    checker: 'books',
    finding: 'discarded',
    theme: 'mended letters',
    operation: () => ({ keepSteps: true }),
  },
  {
    name: "Bodies are read as Node 24.16's `JSON.parse` reads them",
    checker: 'values',
    opening: () => ({ decode: mixingParser() }),
  },
  {
    name: "'repeat' never lapses",
    checker: 'calls',
    finding: 'was paid 2 times',
    theme: 'mended letters',
    ...editCall(({ options }) => withPolicy(options, 'repeat', () => 'repeat')),
  },
  {
    name: "An unknown call repeated under 'dead-letter'",
    checker: 'calls',
    theme: 'steps and calls',
    ...editCall(({ options }) => withPolicy(options, 'dead-letter', 'repeat')),
  },
  {
    name: "A lookup's answer ignored",
    checker: 'calls',
    theme: 'mended letters',
    ...editCall(({ options }) =>
      typeof options.ifUnknown === 'function' ? withPolicy(options, options.ifUnknown, () => 'repeat') : {},
    ),
  },
  {
    name: 'A fresh key for each try of a call',
    checker: 'calls',
    theme: 'steps and calls',
    ...editCall(({ call }) => ({ call: (context) => call({ ...context, key: crypto.randomUUID() }) })),
  },
  {
    name: "A call's lease ignored",
    checker: 'calls',
    theme: 'steps and calls',
    ...editResponse(isDynamoDb, (name) => (name === 'lostAt' ? { N: '0' } : undefined)),
  },
  {
    name: "A call's stored result ignored",
    checker: 'calls',
    theme: 'steps and calls',
    ...editResponse(isDynamoDb, (_, step) =>
      hasState(step, 'done') && step.kind?.S === 'call' ? { ...step, state: { S: 'not-made' } } : undefined,
    ),
  },
  {
    name: 'Results replayed in the order of asking',
    checker: 'steps',
    finding: 'unchanged code',
    theme: 'steps and calls',
    ...editResponse(isDynamoDb, (name) => (name === 'rank' ? { N: '0' } : undefined)),
  },
  {
    name: 'An answer does not become final',
    checker: 'steps',
    finding: 'so did its compensation',
    theme: 'steps and calls',
    ...editResponse(isDynamoDb, (_, step) =>
      hasState(step, 'threw') ? { ...step, state: { S: 'not-made' } } : undefined,
    ),
  },
  {
    name: 'Finished work passed by unasked',
    checker: 'steps',
    finding: 'passed',
    theme: 'changed code',
    ...editResponse(isDynamoDb, (_, item) =>
      item?.steps && item.revision ? { ...item, kept: { N: '100' } } : undefined,
    ),
  },
  {
    name: "A step commits over a rival's",
    checker: 'steps',
    theme: 'steps and calls',
    ...editRequest(
      ({ input }) => actionsOf(input).some(({ Item }) => Item?.steps),
      (input) =>
        actionsOf(input)
          .filter(({ Item }) => Item?.steps)
          .forEach(makeAlwaysTrue),
    ),
  },
];
