import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { arrivalOf } from '../../../lib/keeper/arrival.js';
import { readProgress, summariesOf } from '../../../lib/store/progress.js';
import { Store } from '../../../lib/store/store.js';
import type { Wire } from '../../../lib/tools/local/index.js';
import type { DlqAccess } from '../../../lib/tools/operations/access.js';
import { findCall, settle } from '../../../lib/tools/operations/calls.js';
import { discard } from '../../../lib/tools/operations/discard.js';
import { decideHalf } from '../../../lib/tools/operations/half.js';
import { redrive } from '../../../lib/tools/operations/redrive.js';
import { giveUpOn } from '../../../lib/tools/operations/retrying.js';
import { isInItsDatabase } from '../../../lib/tools/operations/steps.js';
import type { Verdict } from '../../../lib/tools/operations/verdict.js';
import { all } from './history.js';
import type { Network } from './network.js';
import { attend, outboxOf, type Process } from './process.js';
import type { Producers } from './producers.js';
import type { Part } from './programs/program.js';
import { CONSUMED, dlqOf, failureOf, STORE, scan, urlOf } from './resources.js';
import { bodyOf, type Job, partsOf, type QueueName, readBody } from './scenario.js';
import { sleep } from './virtual-time.js';
import type { World } from './world.js';

/** A part that was refused for good, and whose error nothing catches, is tried again this often. */
const MOST_FRESH_TRIES = 2;

interface Letter {
  readonly id: string;
  readonly job: Job;
  readonly reason?: string;
}

/** A person at the command line, who uses the commands' own functions and is never wrong about a call. */
export class Operator {
  readonly #beingSettled = new Set<string>();
  readonly #mended = new Set<Job>();
  /** For looking, which takes no time and meets no fault. */
  readonly #view: Store;
  /** The chance, at each look, that they give up a message that waits for a retry. */
  readonly #impatience: number;

  constructor(
    private readonly world: World,
    private readonly network: Network,
    private readonly producers: Producers,
  ) {
    const send = (command: Wire): Promise<Wire> =>
      world.services.call('dynamodb', command.constructor.name.replace(/Command$/, ''), command.input);
    this.#view = new Store({ send } as unknown as DynamoDBClient, STORE);
    this.#impatience = world.random.chance(0.2) ? world.random.pick([0.05, 0.4]) : 0;
  }

  async everyMinute(index: readonly Wire[]): Promise<void> {
    const { world } = this;
    if (Date.now() < world.operatorArrivesAt) return;
    const listed = (prefix: string): string[] =>
      index.flatMap(({ dueShard, pk }) => (dueShard.S.startsWith(prefix) ? pk.S : []));
    for (const pk of Date.now() < world.quietAt ? listed('retry#') : []) {
      if (world.random.chance(this.#impatience)) void this.#attend((process) => this.#giveUp(process, pk));
    }
    for (const pk of listed('parked#')) {
      void this.#attend(async (process) => {
        const outbox = outboxOf(process);
        await decideHalf(outbox, await outbox.store.read(pk), this.producers.lookUp(pk.split('#').at(-1)));
        world.count('parked half message resolved');
      });
    }
    const jobs = [...world.scenario.jobs.values()].filter(({ program }) => program);
    for (const { pk, steps } of jobs.length > 0 ? await scan(world, STORE) : []) {
      const job = steps && jobs.find(({ key }) => pk.S.endsWith(`#${key}`));
      for (const part of job ? partsOf(job) : []) await this.#settle(pk.S, job, part);
    }
    if (world.stormy && world.random.chance(0.25)) this.emptyDlqs();
  }

  async #giveUp(process: Process, pk: string): Promise<void> {
    const { world } = this;
    const [, consumer, messageId] = pk.split('#');
    const [{ job }] = world.logbook.deliveries((delivery) => delivery.messageId === messageId);
    await sleep(world.random.between(0, 30_000));
    world.record({ type: 'to be given up', job, messageId, at: Date.now() });
    const remarks = await giveUpOn(outboxOf(process).store, consumer, messageId);
    if (remarks.every(({ incomplete }) => !incomplete))
      world.record({ type: 'given up', job, messageId, at: Date.now() });
  }

  /** Asks the bank about an unknown call that waits for a person, or lets a refused part be tried again. */
  async #settle(pk: string, job: Job, part: Part): Promise<void> {
    const { world } = this;
    const { history } = world;
    const { id } = part;
    const hasLetter = (reason: string): boolean =>
      world.logbook.deadLetters.some((letter) => letter.job === job.id && letter.reason === reason);
    const mayBeWaiting =
      part.kind === 'call' && (['dead-letter', 'left out'].includes(part.ifUnknown) || hasLetter('CallOutcomeUnknown'));
    // As the preview warns, what compensated for an answer stays done, whichever code caught it.
    const mayBeStuck =
      !partsOf(job).some((version) => version.id === id && version.catches) &&
      all(history, 'turned down', id).length > 0 &&
      all(history, 'answer withdrawn', id).length < MOST_FRESH_TRIES;
    if (!(mayBeWaiting || mayBeStuck) || this.#beingSettled.has(id)) return;

    const seen = await findCall({ store: this.#view, pk }, id).catch(() => undefined);
    if (!seen || !((mayBeWaiting && seen.state === 'unknown') || (mayBeStuck && seen.state === 'threw'))) return;
    if (world.bank.isServing(id) || (world.stormy && world.random.chance(0.5))) return;
    const proof = all(history, 'paid', id)[0]?.receipt;
    world.record({ type: 'settled', job: id, made: proof !== undefined });
    if (seen.state === 'threw') world.record({ type: 'answer withdrawn', job: id });
    this.#beingSettled.add(id);
    void this.#attend(async (process) => {
      await settle({ store: outboxOf(process).store, pk }, seen, proof ? { result: { proof } } : 'not-made');
      world.count(proof ? 'call settled as made' : 'call settled as not made');
    }).finally(() => this.#beingSettled.delete(id));
  }

  /** Edits, discards and redrives. Once the faults are over, the letters that are beyond help stay where they are. */
  emptyDlqs(): void {
    const { world } = this;
    for (const queue of CONSUMED) {
      if (this.#lettersOf(queue).every(({ job }) => job.flaw && !job.remedy && !hasSql(job))) continue;
      void this.#attend(async (process) => {
        await sleep(world.random.between(0, 30_000));
        const consumer = { name: queue, deadLetterQueueUrl: urlOf(dlqOf(queue)), tableName: STORE };
        const access = { sqs: process.options.sqs, store: outboxOf(process).store, consumer };
        const emptying = async (): Promise<void> => {
          for (const letter of this.#lettersOf(queue)) await this.#mend(access, letter);
          await this.#redrive(access, this.#lettersOf(queue));
        };
        await process.run(emptying()).catch((error) => {
          world.count('redrive cut short');
          throw error;
        });
      });
    }
  }

  async #redrive(access: DlqAccess, letters: readonly Letter[]): Promise<void> {
    const inSql = await Promise.all(letters.map(({ job }) => this.#mayHoldUnsent(job)));
    const sound = letters.filter(({ job, reason }, at) => (!job.flaw || inSql[at]) && reason !== 'StepsChanged');
    if (sound.length === 0) return;
    const outOfOrder = !this.world.stormy && sound.length < letters.length;
    const verdicts: Verdict[] = [];
    const onVerdict = (verdict: Verdict): void => void verdicts.push(verdict);
    await redrive(access, outOfOrder ? { ids: sound.map(({ id }) => id) } : {}, { outOfOrder, onVerdict });
    for (const verdict of verdicts)
      for (const letter of letters.filter(({ id }) => id === verdict.id)) await this.#heed(access, letter, verdict);
  }

  /** Does what a refusal says. No checker excuses such a discard, since it must lose nothing. */
  async #heed(access: DlqAccess, letter: Letter, verdict: Verdict | undefined): Promise<void> {
    if (verdict?.outcome !== 'stays') return;
    const { world } = this;
    const { id, job } = letter;
    const isReplaced = verdict.why.text.startsWith('An edit of it');
    const hasEditArrived = isReplaced && all(world.history, 'arrived', job.id).some(({ isEdited }) => isEdited);
    if (hasEditArrived || verdict.why.cause === 'timer-withdrawn') {
      const onVerdict = ({ outcome }: Verdict): void => {
        if (outcome === 'discarded') world.record({ type: 'void letter discarded', job: job.id });
      };
      await discard(access, { ids: [id] }, () => {}, { keepSteps: true, onVerdict });
    } else if (isReplaced) {
      this.#mended.delete(job);
      await this.#mend(access, letter);
      // If steps forbid the edit, they force the original, as no edit changes a key.
      await redrive(access, { ids: [id] }, { force: true, outOfOrder: true, onVerdict: () => {} });
    }
  }

  /** As the manual says, a letter with an SQL step that may have committed is redriven, even if it is beyond help. */
  async #mayHoldUnsent(job: Job): Promise<boolean> {
    const item = hasSql(job) && (await this.#view.read(`consumer#${job.queue}#${job.key}`));
    return item?.kind === 'progress' && summariesOf(await readProgress(this.#view, item)).some(isInItsDatabase);
  }

  /** Tries a job's remedy once, and on a refusal insists only if the scenario says so. */
  async #mend(access: DlqAccess, letter: Letter): Promise<void> {
    const { world } = this;
    const { id, job, reason } = letter;
    const remedy = this.#mended.has(job) ? undefined : job.remedy;
    if (!remedy && !(reason === 'StepsChanged' && job.keepsSteps)) return;
    this.#mended.add(job);

    // The refusal of a discard says to redrive such a letter first.
    const mayInsist = job.keepsSteps && !(remedy === 'discard' && (await this.#mayHoldUnsent(job)));
    let last: Verdict | undefined;
    const attempt = async (keepSteps: boolean): Promise<void> => {
      if (keepSteps) world.record({ type: 'kept steps', job: job.id });
      if (remedy) world.record({ type: remedy === 'edit' ? 'to be edited' : 'to be discarded', job: job.id });
      let isRefused = false;
      const onVerdict = (verdict: Verdict): void => {
        isRefused = verdict.outcome === 'stays' && ['has-steps', 'steps-unknown'].includes(verdict.why.cause);
        last = verdict;
        if (isRefused) world.count('letter with steps refused');
        if (verdict.outcome === 'discarded') world.count('letter discarded');
        if (verdict.outcome === 'moved') world.count(remedy ? 'letter edited' : 'changed steps passed by');
      };
      const options = { ...world.saboteur.at('operation', { keepSteps }), outOfOrder: true, onVerdict };
      if (remedy === 'discard') await discard(access, { ids: [id] }, () => {}, options);
      else {
        const replacement = remedy && {
          body: bodyOf({ ...job, amount: job.amount + 100 }),
          saveOriginal: async () => {},
        };
        await redrive(access, { ids: [id] }, { ...options, replacement });
      }
      if (isRefused && !keepSteps && mayInsist) await attempt(true);
    };
    // A plain redrive of changed steps is not refused, and would only bring the letter back.
    await attempt(!remedy);
    if (!remedy) await this.#heed(access, letter, last);
  }

  #lettersOf(queue: QueueName): Letter[] {
    const { services, scenario } = this.world;
    return services.peek(urlOf(dlqOf(queue))).map((message) => ({
      id: arrivalOf(message).id,
      job: scenario.jobs.get(readBody(message.Body).job) as Job,
      reason: failureOf(message.MessageAttributes).reason,
    }));
  }

  #attend(work: (process: Process) => Promise<unknown>): Promise<void> {
    return attend(this.world, this.network, 'operator', work);
  }
}

function hasSql(job: Job): boolean {
  return partsOf(job).some(({ kind }) => kind === 'sql');
}
