import { Duration } from 'aws-cdk-lib';
import { ComparisonOperator, MathExpression, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { Rule, Schedule } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';
import { type AlarmSettings, MINUTE } from './monitoring.js';

/** One run ends before the next begins. */
export const SCHEDULED_TIMEOUT = Duration.seconds(55);

export function runEveryMinute(scope: Construct, target: IFunction): void {
  new Rule(scope, 'Schedule', { schedule: Schedule.rate(MINUTE), targets: [new LambdaFunction(target)] });
}

/** Counts runs that succeed, since a function that is throttled or no longer scheduled reports no errors. */
export function noSuccessfulRun(target: IFunction, alarmDescription: string): AlarmSettings {
  return {
    alarmDescription,
    metric: new MathExpression({
      expression: 'runs - errors',
      label: 'Successful runs',
      usingMetrics: { runs: target.metricInvocations(), errors: target.metricErrors() },
      period: Duration.minutes(5),
    }),
    comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
    evaluationPeriods: 2,
    treatMissingData: TreatMissingData.BREACHING,
  };
}
