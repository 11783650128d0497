import { setFlagsFromString } from 'node:v8';
import { Command, Option } from 'commander';
import { collect, parseAttribute, parseCount, parsePort, parseRate, parseSince, parseUrl } from './arguments.js';

// Each action imports its own module, so that `--help` and `dev` load no SDK client.

function awsCommand(name: string, description: string): Command {
  return new Command(name)
    .description(description)
    .optionsGroup('Target:')
    .option('--stack <name>', 'a stack with sqs-once outputs; repeat for several', collect)
    .option('--region <region>', 'the AWS Region')
    .option('--profile <name>', 'the AWS profile')
    .option('--endpoint <url>', 'another endpoint, such as that of `sqs-once dev`', parseUrl)
    .hook('preAction', (command) => {
      // The profile wins, as in the AWS CLI. Given keys too, the SDK warns at length that one day they may.
      if (command.opts().profile) delete process.env.AWS_ACCESS_KEY_ID;
    });
}

function queueCommand(name: string, description: string, queue: string): Command {
  return awsCommand(name, description)
    .option('--consumer <name>', 'one consumer of the stack')
    .addOption(new Option('--queue <url|arn|name>', queue).conflicts(['stack', 'consumer']))
    .option('--table <name>', 'with --queue: the message store, to tell what has been committed');
}

function dlqTargetCommand(name: string, description: string): Command {
  return queueCommand(name, description, 'the DLQ, in place of --stack')
    .option('--ignore-redrive-policy', 'read a queue whose own redrive policy counts each look')
    .optionsGroup('Options:')
    .hook('preAction', keepHeapSmall);
}

/**
 * A scan keeps little and discards much. Left alone, V8 lets the heap grow to several times what is in use, and
 * loading the SDK is enough to start that.
 */
function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1 --heap-growing-percent=30');
}

function deadLetterCommand(name: string, description: string): Command {
  return dlqTargetCommand(name, description).option(
    '--whole-groups',
    'look past the first ten of a FIFO group, by moving its messages through the DLQ',
  );
}

function filteredCommand(name: string, description: string): Command {
  return deadLetterCommand(name, description)
    .optionsGroup('Filters (all must match):')
    .option('--id <id>', 'a message id from `dlq list`; repeat for several', collect)
    .option('--reason <reason>', 'a reason from `dlq summary`')
    .option('--group <id>', 'a failure group from `dlq summary`')
    .option('--match <text>', 'text in the body, reason, error, ids or attributes, in any case or spacing; not in S3')
    .option('--since <time>', '30m, 2h, 7d, or a time such as 2030-01-31T09:00Z', parseSince)
    .optionsGroup('Options:');
}

function changingCommand(name: string, description: string): Command {
  return filteredCommand(name, description)
    .addOption(new Option('--all', 'every dead letter').conflicts(['id', 'reason', 'group', 'match', 'since']))
    .addOption(yes());
}

function storeCommand(name: string, description: string): Command {
  return awsCommand(name, description)
    .addOption(new Option('--table <name>', 'the message store, in place of --stack').conflicts('stack'))
    .optionsGroup('Options:');
}

const json = (): Option => new Option('--json', 'one JSON object a line');
const yes = (): Option => new Option('-y, --yes', 'do not ask');
const rate = (): Option => new Option('--rate <n>', 'at most this many messages a second').argParser(parseRate);
const force = (): Option => new Option('--force', 'also send dead letters that could be applied twice');
const keepSteps = (description: string): Option => new Option('--keep-steps', description);
const RESUMING = 'let an edited message resume its finished steps, or a StepsChanged one pass them by';
const payloadBucket = (): Option =>
  new Option('--payload-bucket <name>', 'also follow pointers into this S3 bucket; repeat for several').argParser<
    string[]
  >(collect);
const consumer = (): Option => new Option('--consumer <name>', 'one consumer');
const producer = (): Option => new Option('--producer <name>', 'one producer');

export function sendCommand(): Command {
  return queueCommand('send', 'Put a body, a JSON file or a JSON Lines file on a queue.', 'the queue')
    .argument('[body]', 'the body, sent as written')
    .optionsGroup('Options:')
    .option('-f, --file <path>', 'JSON, JSON Lines, or a file from `dlq export` or `dlq discard`')
    .option('--as-one', 'send a file that is one JSON array as one message')
    .option('--group <id>', 'the message group, which a FIFO queue needs')
    .option('--attribute <name[:type]=value>', 'a message attribute; repeat for several', parseAttribute)
    .addOption(rate())
    .addOption(force())
    .addOption(keepSteps(RESUMING))
    .action(async (body, options) => (await import('./send.js')).send(body, options));
}

export function dlqCommand(): Command {
  const looking = (): Promise<typeof import('./dlq-look.js')> => import('./dlq-look.js');
  const changing = (): Promise<typeof import('./dlq-change.js')> => import('./dlq-change.js');
  return group('dlq', 'Inspect and repair a dead-letter queue.', [
    filteredCommand('summary', 'Group the dead letters by reason and error, for one consumer or for all.')
      .addOption(json())
      .action(async (options) => (await looking()).summary(options)),
    filteredCommand('list', 'List dead letters.')
      .addOption(json())
      .action(async (options) => (await looking()).list(options)),
    deadLetterCommand('show', 'Show one dead letter, and whether its key has been committed since.')
      .argument('<id>', 'a message id from `dlq list`')
      .addOption(payloadBucket())
      .addOption(json())
      .action(async (id, options) => (await import('./dlq-show.js')).show(id, options)),
    filteredCommand('export', 'Copy dead letters to JSON Lines, which `send --file` takes back.')
      .option('-o, --output <path>', 'a new file, in place of standard output')
      .action(async (options) => (await looking()).exportToFile(options)),
    changingCommand('redrive', 'Send dead letters back to their queue.')
      .option('--to <url|arn|name>', 'another queue than the one they came from')
      .option('--dry-run', 'say what would happen')
      .addOption(new Option('--edit', "change one message's body in $EDITOR first").conflicts('bodyFile'))
      .option('--body-file <path>', "replace one message's body")
      .option('-o, --output <path>', 'the new file for the original of an edit (default: edited-<time>.jsonl)')
      .addOption(payloadBucket())
      .option('--out-of-order', 'let a FIFO message pass an unselected one of its group')
      .addOption(rate())
      .addOption(force())
      .addOption(keepSteps(RESUMING))
      .addOption(json())
      .action(async (options) => (await changing()).redriveLetters(options)),
    changingCommand('discard', 'Save dead letters to a file, then delete them.')
      .option('-o, --output <path>', 'the new file (default: discarded-<time>.jsonl)')
      .addOption(keepSteps('also discard those with finished steps, which stay done'))
      .action(async (options) => (await changing()).discardLetters(options)),
    settling(deadLetterCommand('settle', "Say what became of a dead letter's call of unknown outcome."))
      .argument('<id>', 'a message id from `dlq list`')
      .action(async (id, options) => (await import('./settle.js')).settleDeadLetter(id, options)),
  ]);
}

function settling(command: Command): Command {
  return command
    .option('--call <name>', 'the call, if several are unknown or to correct an earlier settlement')
    .addOption(
      new Option('--result <json>', 'it was made, and this is all that it would have returned').conflicts('notMade'),
    )
    .option('--not-made', 'it was not made, so the next run makes it')
    .addOption(yes());
}

export function settleCommand(): Command {
  return settling(storeCommand('settle', 'Say what became of a call of unknown outcome, by its key.'))
    .argument('<key>', "the message's key, or the id of the producer's transaction")
    .option('--consumer <name>', 'the consumer whose key it is')
    .addOption(producer().conflicts('consumer'))
    .addOption(
      keepSteps('after StepsChanged: let the handler pass by the finished steps').conflicts([
        'call',
        'result',
        'notMade',
      ]),
    )
    .action(async (key, options) => (await import('./settle.js')).settleKey(key, options));
}

export function statusCommand(): Command {
  // A key or an id may begin with a dash, so what is none of our options is the key.
  return storeCommand('status', 'Tell what happened to a message.')
    .argument('<key>', "its key, its once.id, its SQS message id, or a timer's name")
    .allowUnknownOption()
    .addOption(consumer())
    .addOption(producer())
    .option('--search-limit <items>', 'how many items a search by id may read (default: 100000)', parseCount)
    .addOption(json())
    .action(async (key, options) => (await import('./status.js')).showStatus(key, options));
}

const fleet = (): Promise<typeof import('./fleet.js')> => import('./fleet.js');

export function overviewCommand(): Command {
  return awsCommand('overview', 'Show how each consumer of the stacks is doing, the worst first.')
    .optionsGroup('Options:')
    .addOption(json())
    .action(async (options) => (await fleet()).overview(options));
}

export function retryingCommand(): Command {
  return group('retrying', 'Messages that wait in their queue for another try.', [
    storeCommand('list', 'List what waits, since when and why.')
      .addOption(consumer())
      .addOption(json())
      .action(async (options) => (await fleet()).listRetrying(options)),
    storeCommand('give-up', 'Have a message dead-lettered in place of its next try.')
      .argument('<key>', 'a key or id from `retrying list`')
      .addOption(consumer())
      .addOption(yes())
      .action(async (key, options) => (await fleet()).giveUp(key, options)),
  ]);
}

export function pauseCommand(): Command {
  return awsCommand('pause', "Disable a consumer's mapping, and wait until it is so.")
    .addOption(consumer())
    .addOption(yes())
    .action(async (options) => (await fleet()).setPaused(true, options));
}

export function resumeCommand(): Command {
  return awsCommand('resume', "Enable a consumer's mapping, and wait until it is so.")
    .addOption(consumer())
    .addOption(yes().hideHelp())
    .action(async (options) => (await fleet()).setPaused(false, options));
}

const pending = (): Promise<typeof import('./pending.js')> => import('./pending.js');

export function outboxCommand(): Command {
  return group('outbox', 'Committed messages that have not been sent yet.', [
    storeCommand('list', 'List records with unsent messages, and those with timers.')
      .addOption(json())
      .action(async (options) => (await pending()).listOutbox(options)),
    storeCommand('retry', 'Send them now, without waiting for the sweeper. A timer is never sent early.')
      .argument('[record...]', "records or timers' names from `outbox list`")
      .option('--all', 'every record')
      .action(async (pks, options) => (await pending()).retryOutbox(pks, options)),
    storeCommand('cancel', 'Cancel a named timer.')
      .argument('<name>', "the timer's name")
      .addOption(yes())
      .action(async (name, options) => (await pending()).cancel(name, options)),
  ]);
}

export function halfCommand(): Command {
  const decide = (decision: 'commit' | 'rollback', description: string): Command =>
    storeCommand(decision, description)
      .argument('<id>', 'an id from `half list`')
      .addOption(producer())
      .addOption(yes())
      .action(async (id, options) => (await pending()).decide(id, decision, options));
  return group('half', 'Half messages that wait for a decision.', [
    storeCommand('list', "List prepared and parked half messages, and producers' SQL steps that wait for a check.")
      .addOption(producer())
      .addOption(json())
      .action(async (options) => (await pending()).listHalf(options)),
    decide('commit', 'Send a half message whose local transaction committed.'),
    decide('rollback', 'Withdraw a parked half message whose local transaction did not commit.').option(
      '--force',
      'also if it is not parked, although its transaction may yet commit',
    ),
  ]);
}

export function schemaCommand(): Command {
  return new Command('schema')
    .description('Print the SQL that creates the table for tx.sql.')
    .action(async () => void process.stdout.write((await import('../../postgres/table.js')).SCHEMA));
}

export function consoleCommand(): Command {
  return dlqTargetCommand('console', 'Serve the same tools as a web page, on this machine alone.')
    .addOption(payloadBucket())
    .addOption(new Option('--read-only', 'offer no action, and refuse every change').conflicts('ignoreRedrivePolicy'))
    .option('--port <port>', 'the port (default: a free one)', parsePort)
    .action(async (options) => (await import('./console.js')).serveConsole(options));
}

function group(name: string, description: string, commands: readonly Command[]): Command {
  return commands.reduce((parent, command) => parent.addCommand(command), new Command(name).description(description));
}
