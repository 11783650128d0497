import { Command } from 'commander';

export function devCommand(): Command {
  return new Command('dev')
    .description('synthesise a CDK app and run it on local services')
    .option('--app <command>', "the command that runs the CDK app (default: cdk.json's)");
}
