import { existsSync, statSync } from 'node:fs';
import { SQSClient } from '@aws-sdk/client-sqs';
import { type Attribute, ID_ATTRIBUTE, MAX_ATTRIBUTES, textAttribute } from '../../message/attributes.js';
import { transportIdOf } from '../../message/envelopes.js';
import { parseIfJson } from '../../message/json.js';
import { isFifo, MAX_BATCH_ENTRIES, messageBytes } from '../../message/limits.js';
import { sdkConfig } from '../operations/access.js';
import { readExportLine } from '../operations/export.js';
import { Unsendable } from '../operations/problems.js';
import { type Queue, queueUrlOf, readQueue } from '../operations/queue.js';
import { checkSendable, resendAttributes } from '../operations/resend.js';
import { Sender, type SendRequest } from '../operations/sender.js';
import { counted } from '../operations/text.js';
import { type AwsOptions, clientConfigOf, readConsumer } from './aws.js';
import { type JsonEntry, jsonEntries } from './files.js';
import { explain } from './remedies.js';
import { fail, interruptible, print, progress } from './terminal.js';

interface SendOptions extends AwsOptions {
  readonly file?: string;
  readonly asOne?: boolean;
  readonly group?: string;
  readonly attribute?: readonly Attribute[];
  readonly rate?: number;
  readonly force?: boolean;
}

type Entries = () => AsyncIterable<JsonEntry> | Iterable<JsonEntry>;
type PlacedRequest = SendRequest & JsonEntry;

export async function send(body: string | undefined, options: SendOptions): Promise<void> {
  const entries = entriesOf(body, options.file);
  const sqs = new SQSClient(sdkConfig(clientConfigOf(options)));
  const { queueUrl, retentionSeconds } = options.queue
    ? { queueUrl: await queueUrlOf(sqs, options.queue), retentionSeconds: undefined }
    : await readConsumer(options);
  const queue = await readQueue(sqs, queueUrl);

  async function* requests(): AsyncGenerator<PlacedRequest> {
    for await (const entry of entries()) {
      try {
        yield { ...toRequest(entry, queue, retentionSeconds, options), ...entry };
      } catch (error) {
        throw error instanceof Unsendable ? new Error(`${entry.place} was refused. ${explain(error)}`) : error;
      }
    }
  }

  // The whole file is checked first: half a file sent is hard to finish without sending some of it twice.
  let total = 0;
  let isOneArray = false;
  for await (const { json } of requests()) isOneArray = ++total === 1 && Array.isArray(json);
  if (isOneArray && options.file && !options.asOne) {
    throw new Error(`${options.file} is one JSON array. Put each message on its own line, or pass --as-one.`);
  }
  if (total === 0) throw new Error(`${options.file} holds no message.`);
  await interruptible((signal) => sendAll(new Sender(sqs, options.rate, signal), requests(), total, queue));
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

function toRequest(
  entry: JsonEntry,
  queue: Queue,
  retentionSeconds: number | undefined,
  options: SendOptions,
): SendRequest {
  const { attribute: attributes = [], group, force } = options;
  const exported = readExportLine(entry.json);
  if (exported) {
    if (attributes.length > 0)
      throw new Unsendable('An exported dead letter keeps its own attributes. Drop --attribute.');
    const retentions = [retentionSeconds, exported.retentionSeconds];
    return {
      letter: { ...exported, groupId: exported.groupId ?? group },
      attributes: resendAttributes(exported, { destination: queue, retentions, force }),
      queueUrl: queue.url,
    };
  }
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
  queue: Queue,
): Promise<void> {
  const failedGroups = new Set<string>();
  const orderedGroup = ({ letter }: SendRequest): string | undefined =>
    isFifo(queue.url) ? letter.groupId : undefined;
  let batch: PlacedRequest[] = [];
  let sent = 0;
  let lastSent = '';

  async function flush(): Promise<void> {
    await sender.send(batch, (request, { error }) => {
      if (error === undefined) {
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
      if (group === undefined || !failedGroups.has(group)) batch.push(request);
    }
    await flush();
  } finally {
    if (sent === total) await print([`Sent ${counted(sent, 'message')} to ${queue.name}.`]);
    else if (sent > 0) fail(`Sent ${sent} of ${total} messages to ${queue.name}; the last was ${lastSent}.`);
  }
}
