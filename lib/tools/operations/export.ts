import { type DeadLetter, isFailure, isOptionalText, isTime } from '../../keeper/letter.js';
import { isPlace } from '../../keeper/order.js';
import { type Sourced, versionOf } from '../../keeper/versions.js';
import { isAttribute } from '../../message/attributes.js';
import { isObject, type JsonObject, parseIfJson, stringifyJson } from '../../message/json.js';
import { hasTakenEffect } from '../../store/progress.js';
import type { DlqAccess } from './access.js';
import { browse } from './browse.js';
import type { FailedMessage } from './finished-steps.js';
import { Unsendable } from './problems.js';
import { type Resendable, shortestKnown } from './resend.js';
import type { ScanOptions, ScanResult } from './scan.js';
import type { Selection } from './selection.js';
import { printable } from './text.js';

/** Only this field makes a line an export, so a body with a `body` or `attributes` of its own stays a body. */
const MARKER = 'sqs-once/dead-letter';
const VERSION = 1;

export interface Exported extends Resendable, FailedMessage, Sourced {
  /** The id that it had in the DLQ. */
  readonly id?: string;
  readonly retentionSeconds?: number;
  /** The version that it was exported in. Files of 0.2.0 and before have none. */
  readonly checksum?: string;
}

/** A line that cannot tell counts as edited where that matters most, which is where it lists finished steps. */
export function isEdited(line: Exported): boolean {
  if (line.checksum !== undefined) return line.checksum !== versionOf(line);
  return line.failure?.steps?.some(hasTakenEffect) ?? false;
}

/** The line carries the consumer's retention, which `send` may have no other way to learn. */
export function toExportLine({ consumer }: DlqAccess, letter: DeadLetter): string {
  const retentions = [consumer.retentionSeconds, letter.failure?.store.retentionSeconds];
  const line = { [MARKER]: VERSION, ...letter, retentionSeconds: shortestKnown(retentions) };
  return printable(stringifyJson({ ...line, checksum: versionOf(letter) }) as string);
}

/** Copies the selected dead letters, and deletes none. */
export function exportLetters(
  access: DlqAccess,
  selection: Selection,
  save: (lines: readonly string[]) => Promise<void> | void,
  options: ScanOptions,
): Promise<ScanResult> {
  return browse(access, selection, (letters) => save(letters.map((letter) => toExportLine(access, letter))), options);
}

/** Undefined for an ordinary body. A damaged export is refused, never sent as a body. */
export function readExportLine(json: unknown): Exported | undefined {
  if (Array.isArray(json) && json.some(isMarked))
    throw new Unsendable('Put each exported dead letter on its own line.');
  if (!isMarked(json)) return undefined;
  if (json[MARKER] !== VERSION)
    throw new Unsendable('This release does not know that export format. Upgrade sqs-once.');
  const checks = {
    body: typeof json.body === 'string',
    transportId: typeof json.transportId === 'string' && json.transportId !== '',
    attributes: Array.isArray(json.attributes) && json.attributes.every(isAttribute),
    firstSentAt: isTime(json.firstSentAt),
    place: json.place === undefined || isPlace(json.place),
    id: isOptionalText(json.id),
    checksum: isOptionalText(json.checksum),
    claimedSource: isOptionalText(json.claimedSource),
    groupId: isOptionalText(json.groupId),
    traceHeader: isOptionalText(json.traceHeader),
    failure: json.failure === undefined || (isObject(json.failure) && isFailure(json.failure)),
    retentionSeconds: json.retentionSeconds === undefined || Number.isInteger(json.retentionSeconds),
  };
  const damaged = Object.entries(checks).find(([, sound]) => !sound)?.[0];
  if (damaged)
    throw new Unsendable(`It is an exported dead letter whose "${damaged}" is missing or of the wrong type.`);
  return json as unknown as Exported;
}

/** Whether the text is an export file or a line of one, in whatever layout. */
export function isExport(text: string): boolean {
  const trimmed = text.trim();
  return [parseIfJson(trimmed) ?? parseIfJson(trimmed.split('\n', 1)[0])].flat().some(isMarked);
}

function isMarked(json: unknown): json is JsonObject {
  return isObject(json) && MARKER in json;
}
