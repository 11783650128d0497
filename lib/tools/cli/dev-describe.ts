import type { MessageOutcome } from '../../consumer/report.js';
import { isObject, parseIfJson } from '../../message/json.js';
import { clip, errorText } from '../../support/errors.js';
import type { Skipped } from '../dev/deploy.js';
import type { Dev } from '../dev/runner.js';
import type { DevEvent } from '../dev/session.js';
import { printable, styled } from './terminal.js';

const COLOURS = {
  committed: 'green',
  duplicate: 'cyan',
  ignored: 'dim',
  log: 'dim',
  retried: 'yellow',
  'dead-lettered': 'red',
  failed: 'red',
  AccessDenied: 'red',
} as const;

/** One printable line, or none for what another line already tells. */
export function describeEvent(event: DevEvent): string | undefined {
  switch (event.type) {
    case 'outcome':
      return line(event.outcome.outcome, event.outcome.consumer, describeOutcome(event.outcome));
    case 'failed':
      return line('failed', event.source, errorText(event.error));
    case 'denied':
      return line('AccessDenied', event.source, event.reason);
    case 'log':
      return isMetricOrOutcome(event.line) ? undefined : line('log', event.source, event.line);
  }
}

function line(kind: keyof typeof COLOURS, source: string, text: string): string {
  return `${styled(COLOURS[kind], kind.padEnd(13))}  ${printable(source).padEnd(8)}  ${printable(text)}`;
}

function describeOutcome({ key, messageId, attempt, reason, error, delaySeconds }: MessageOutcome): string {
  const details = [
    attempt > 1 && `attempt ${attempt}`,
    reason && !error?.startsWith(`${reason}:`) && reason,
    delaySeconds !== undefined && `again in ${delaySeconds} s`,
    error && clip(error, 500),
  ].filter(Boolean);
  return `${clip(key ?? messageId, 100)}${details.length > 0 ? `  (${details.join(', ')})` : ''}`;
}

function isMetricOrOutcome(line: string): boolean {
  const entry = parseIfJson(line);
  return isObject(entry) && ('_aws' in entry || ('consumer' in entry && 'outcome' in entry && 'messageId' in entry));
}

/** What will be needed first comes last, where it stays on the screen. */
export function describeDev(dev: Dev): string[] {
  const { AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = dev.environment;
  const variables = Object.entries({ AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY });
  const functions = [...dev.functions.keys()].map((name) => {
    const schedules = dev.schedules.filter(({ targets }) => targets.includes(name));
    return [name, ...schedules.map(({ expression }) => expression)].join('  ');
  });
  return [
    ...section('Not run', describeSkipped(dev.notRun)),
    ...section('Notes', dev.notes),
    ...section('Stacks', [Object.keys(dev.outputs).join(', ')]),
    ...section('Tables', dev.tableNames),
    ...section('Buckets', dev.bucketNames),
    ...section('Functions', functions),
    ...section('Queues', dev.queueUrls),
    ...section('For clients', [`export ${variables.map((pair) => pair.join('=')).join(' ')}`]),
    `Endpoint  ${dev.aws.endpoint}`,
    `Invoke    ${dev.lambdaEndpoint}/2015-03-31/functions/NAME/invocations`,
    `Console   ${dev.consoleUrl}`,
    'Ready. Ctrl-C stops everything and discards the data.',
  ];
}

function describeSkipped(skipped: readonly Skipped[]): string[] {
  const unexplained = skipped.filter(({ reason }) => !reason);
  const byType = [...new Set(unexplained.map(({ type }) => type))].sort().map((type) => {
    const paths = unexplained.filter((resource) => resource.type === type).map(({ path }) => path);
    return `${type}: ${paths.join(', ')}`;
  });
  const explained = skipped.filter(({ reason }) => reason);
  return [...byType, ...explained.map(({ type, path, reason }) => `${type}: ${path} (${reason})`)];
}

function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : [styled('bold', title), ...lines.map((text) => `  ${printable(text)}`)];
}
