import { existsSync, statSync } from 'node:fs';
import {
  type Attribute,
  attributeValue,
  FIRST_SENT_ATTRIBUTE,
  ID_ATTRIBUTE,
  MAX_ATTRIBUTES,
  textAttribute,
} from '../../message/attributes.js';
import { transportIdOf } from '../../message/envelopes.js';
import { parseIfJson } from '../../message/json.js';
import { isFifo, MAX_BATCH_ENTRIES, messageBytes } from '../../message/limits.js';
import { type DlqAccess, dlqAccess } from '../operations/access.js';
import { isHomeOf } from '../operations/destinations.js';
import { withEditTrace } from '../operations/edit-trace.js';
import { type Exported, isEdited, readExportLine } from '../operations/export.js';
import { type Finished, finishedOf } from '../operations/finished-steps.js';
import { dependsOnSteps, type Resumed, resume, stepsAtStake } from '../operations/keep-steps.js';
import { Unsendable } from '../operations/problems.js';
import { type Queue, queueUrlOf, readQueue } from '../operations/queue.js';
import { Recorder, unrecordedRemarks } from '../operations/recorder.js';
import { checkSendable, resendAttributes } from '../operations/resend.js';
import { type Checked, oneVersionEach, type Pasts, ResendGuard, unguardedRemarks } from '../operations/resend-guard.js';
import { Sender, type SendRequest } from '../operations/sender.js';
import { stepNames } from '../operations/steps.js';
import { counted } from '../operations/text.js';
import { type AwsOptions, clientConfigOf, readConsumer, tableOf } from './aws.js';
import { type JsonEntry, jsonEntries } from './files.js';
import { explain } from './remedies.js';
import { fail, interruptible, note, print, progress } from './terminal.js';

interface SendOptions extends AwsOptions {
  readonly file?: string;
  readonly asOne?: boolean;
  readonly group?: string;
  readonly attribute?: readonly Attribute[];
  readonly rate?: number;
  readonly force?: boolean;
  readonly keepSteps?: boolean;
}

interface Target {
  readonly access: DlqAccess;
  readonly queue: Queue;
  readonly guard: ResendGuard;
  /** Who edited the file. STS is asked once. */
  author(): Promise<string | undefined> | undefined;
}

type Entries = () => AsyncIterable<JsonEntry> | Iterable<JsonEntry>;
type Request = SendRequest & Pick<Resumed<Exported>, 'allow'> & Checked & { readonly exported?: Exported };
type PlacedRequest = Request & JsonEntry;

export async function send(body: string | undefined, options: SendOptions): Promise<void> {
  const entries = entriesOf(body, options.file);
  const target = await targetOf(options);
  const { access, queue, guard } = target;

  async function* requests(): AsyncGenerator<PlacedRequest> {
    for await (const batch of inBatches(entries())) {
      const lines = await Promise.all(batch.map((entry) => at(entry, () => readExportLine(entry.json))));
      const exported = lines.filter((line) => line !== undefined);
      const [found, pasts] = await Promise.all([
        finishedOfLines(target, exported, options),
        guard.pastsOf(exported, isEdited),
      ]);
      for (const [index, entry] of batch.entries()) {
        const line = lines[index];
        const request = await at(entry, () =>
          line ? exportedRequest(line, found.get(line), pasts, target, options) : plainRequest(entry, queue, options),
        );
        yield { ...request, ...entry };
      }
    }
  }

  // The whole file is checked first: half a file sent is hard to finish without sending some of it twice.
  let total = 0;
  let isOneArray = false;
  const checkVersion = oneVersionEach();
  for await (const request of requests()) {
    isOneArray = ++total === 1 && Array.isArray(request.json);
    if (!options.force) await at(request, () => checkVersion(request));
  }
  if (isOneArray && options.file && !options.asOne) {
    throw new Error(`${options.file} is one JSON array. Put each message on its own line, or pass --as-one.`);
  }
  if (total === 0) throw new Error(`${options.file} holds no message.`);
  await interruptible((signal) => sendAll(new Sender(access.sqs, options.rate, signal), requests(), total, target));
}

async function targetOf(options: SendOptions): Promise<Target> {
  const tableName = tableOf(options);
  const consumer = options.queue ? undefined : await readConsumer(options, '--queue');
  // Sending reads no DLQ.
  const access = dlqAccess(clientConfigOf(options), consumer ?? { name: '', deadLetterQueueUrl: '', tableName }, {});
  const url = consumer?.queueUrl ?? (await queueUrlOf(access.sqs, options.queue as string));
  let author: Promise<string | undefined> | undefined;
  const guard = new ResendGuard(access, options.force);
  return { access, queue: await readQueue(access.sqs, url), guard, author: () => (author ??= access.identity?.()) };
}

/** Names the entry in a refusal. */
async function at<T>({ place }: JsonEntry, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw error instanceof Unsendable ? new Error(`${place} was refused. ${explain(error)}`) : error;
  }
}

async function* inBatches(entries: ReturnType<Entries>): AsyncGenerator<JsonEntry[]> {
  const batch: JsonEntry[] = [];
  for await (const entry of entries) if (batch.push(entry) === MAX_BATCH_ENTRIES) yield batch.splice(0);
  yield batch;
}

function entriesOf(body: string | undefined, file: string | undefined): Entries {
  if (body !== undefined && file === undefined) {
    if (existsSync(body) && statSync(body).isFile()) throw new Error(`${body} is a file. Send it with --file.`);
    return () => [{ place: 'The message', text: body, json: parseIfJson(body) }];
  }
  if (body !== undefined || file === undefined) throw new Error('Give either a body or --file.');
  if (!existsSync(file)) throw new Error(`There is no file ${file}.`);
  if (!statSync(file).isFile())
    throw new Error(`${file} must be a regular file, since it is checked before it is sent.`);
  return () => jsonEntries(file);
}

async function finishedOfLines(
  { access, queue }: Target,
  exported: readonly Exported[],
  { keepSteps }: SendOptions,
): Promise<Map<Exported, Finished>> {
  return finishedOf(
    access,
    exported.filter(
      (line) =>
        !isHomeOf(line, queue, access.consumer) || dependsOnSteps(line, { isEdited: isEdited(line), keepSteps }),
    ),
  );
}

async function exportedRequest(
  line: Exported,
  found: Finished | undefined,
  pasts: Pasts,
  { access, queue, guard, author }: Target,
  { attribute = [], group, force, keepSteps }: SendOptions,
): Promise<Request> {
  if (attribute.length > 0) throw new Unsendable('An exported dead letter keeps its own attributes. Drop --attribute.');
  const intent = { isEdited: isEdited(line), keepSteps };
  const isHome = isHomeOf(line, queue, access.consumer);
  const finished = stepsAtStake(line, found, intent, isHome);
  if (line.checksum === undefined) guard.problem ??= 'A file of an earlier release cannot tell whether it was edited.';
  if (line.checksum === undefined && !keepSteps && finished?.steps?.length) {
    const text = `It has finished ${stepNames(finished.steps)}, and a file of its release cannot tell whether it was edited.`;
    throw new Unsendable(text, 'has-steps');
  }
  const edited = intent.isEdited ? line : undefined;
  const checked = await guard.check(line, { queue, isHome }, { pasts, found, edited });
  const traced = edited ? withEditTrace(edited, await author()) : line;
  const { letter, allow } = finished ? resume(traced, finished, intent) : { letter: traced };
  const retentions = [access.consumer.retentionSeconds, line.retentionSeconds];
  const failure = isHome ? line.failure : undefined;
  return {
    letter: { ...letter, groupId: letter.groupId ?? group },
    attributes: resendAttributes(letter, { destination: queue, retentions, failure, force }),
    queueUrl: queue.url,
    allow,
    exported: line,
    ...checked,
  };
}

function plainRequest(entry: JsonEntry, queue: Queue, { attribute: attributes = [], group }: SendOptions): Request {
  if (isFifo(queue.url) && !group) throw new Unsendable(`${queue.name} is a FIFO queue. Name a group with --group.`);
  checkSendable(entry.text, attributes, queue);
  return {
    letter: { transportId: '', body: entry.text, attributes, groupId: group },
    attributes: withId(entry.text, attributes, queue),
    queueUrl: queue.url,
  };
}

/** The SDK repeats a request whose reply was lost, and SQS gives each copy a message id of its own. */
function withId(body: string, attributes: readonly Attribute[], queue: Queue): readonly Attribute[] {
  if (transportIdOf('', body, attributes) !== '') return attributes;
  const all = [...attributes, textAttribute(ID_ATTRIBUTE, crypto.randomUUID())];
  return all.length <= MAX_ATTRIBUTES && messageBytes(body, all) <= queue.maxBytes ? all : attributes;
}

async function sendAll(
  sender: Sender,
  requests: AsyncIterable<PlacedRequest>,
  total: number,
  { access, queue, guard }: Target,
): Promise<void> {
  const recorder = new Recorder(access);
  const failedGroups = new Set<string>();
  const orderedGroup = ({ letter }: SendRequest): string | undefined =>
    isFifo(queue.url) ? letter.groupId : undefined;
  let batch: PlacedRequest[] = [];
  let sent = 0;
  let lastSent = '';

  async function flush(): Promise<void> {
    await guard.send(sender, batch, (request, { error, messageId }) => {
      if (error === undefined) {
        const { id, failure } = request.exported ?? {};
        const next = attributeValue(request.attributes, FIRST_SENT_ATTRIBUTE) && messageId;
        // Without this, a letter that was discarded and is sent from its file would stay on record as discarded.
        if (id) recorder.add({ id, failure }, { state: 'redriven', to: queue.name, next });
        progress(`Sent ${++sent} of ${total}`);
        lastSent = request.place;
        return;
      }
      const group = orderedGroup(request);
      if (group) failedGroups.add(group);
      fail(`${request.place}: ${error}${group ? `; the rest of group ${group} is held back.` : ''}`);
    });
    batch = [];
  }

  try {
    for await (const request of requests) {
      const group = orderedGroup(request);
      const followsInBatch = group !== undefined && batch.some((earlier) => orderedGroup(earlier) === group);
      if (followsInBatch || batch.length === MAX_BATCH_ENTRIES) await flush();
      if (group !== undefined && failedGroups.has(group)) continue;
      await at(request, () => request.allow?.());
      batch.push(request);
    }
    await flush();
  } finally {
    for (const { text } of [...unguardedRemarks(guard.problem), ...unrecordedRemarks(await recorder.finish())])
      note(text);
    if (sent === total) await print([`Sent ${counted(sent, 'message')} to ${queue.name}.`]);
    else if (sent > 0) fail(`Sent ${sent} of ${total} messages to ${queue.name}; the last was ${lastSent}.`);
  }
}
