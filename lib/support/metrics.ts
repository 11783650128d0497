import { writeJsonLine } from './logger.js';
import { environment } from './settings.js';
import { VARIABLES } from './variables.js';

export const METRICS_NAMESPACE = 'sqs-once';

const UNITS: Readonly<Record<string, string>> = {
  Latency: 'Milliseconds',
  OldestUnsentSeconds: 'Seconds',
  OldestRetriedSeconds: 'Seconds',
  OutageSeconds: 'Seconds',
};

/** Writes one line in CloudWatch's embedded metric format. Each has the dimension `Store`, which parts two stages. */
export function emitMetrics(
  dimension: Readonly<Record<string, string>>,
  values: Readonly<Record<string, number | readonly number[]>>,
): void {
  if (environment(VARIABLES.metrics)?.toLowerCase() === 'false') return;
  const Metrics = Object.keys(values).map((Name) => ({ Name, Unit: UNITS[Name] ?? 'Count' }));
  const directive = { Namespace: METRICS_NAMESPACE, Dimensions: [Object.keys(dimension)], Metrics };
  writeJsonLine({ _aws: { Timestamp: Date.now(), CloudWatchMetrics: [directive] }, ...dimension, ...values });
}
