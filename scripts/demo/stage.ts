import { describeEvent } from '../../lib/tools/cli/dev-describe.js';
import { styled } from '../../lib/tools/cli/terminal.js';
import { type Dev, startDev } from '../../lib/tools/dev/runner.js';
import type { DevEvent } from '../../lib/tools/dev/session.js';
import { ConnectionCut, ServiceError } from '../../lib/tools/local/index.js';
import type { Order } from './books.js';
import { type ConsumerName, ROOT, Shop, until } from './shop.js';

export const say = (text = '') => console.log(text.trimEnd().replace(/^(?=.)/gm, '    '));

/** The shop under `sqs-once dev`, with the means to make things go wrong from the outside. */
export class Stage {
  readonly dev: Dev;
  readonly shop: Shop;
  readonly #events: DevEvent[];
  #scenes = 0;

  private constructor(dev: Dev, events: DevEvent[]) {
    this.dev = dev;
    this.shop = Shop.under(dev, 'Shop');
    this.#events = events;
  }

  static async open(): Promise<Stage> {
    const events: DevEvent[] = [];
    const onEvent = (event: DevEvent) => {
      events.push(event);
      if (event.type !== 'log') say(describeEvent(event));
    };
    const dev = await startDev({ cwd: ROOT, onEvent }).catch((error) => failWithLogs(events, error));
    return new Stage(dev, events);
  }

  async scene(title: string, play: () => Promise<unknown>): Promise<void> {
    console.log(`\n${styled('bold', `${String(++this.#scenes).padStart(2)}. ${title}`)}`);
    this.#events.length = 0;
    await play()
      .then(() => this.settle())
      .catch((error) => failWithLogs(this.#events, error));
  }

  settle(): Promise<void> {
    return until('the queues are empty', () => this.shop.isIdle());
  }

  async checkout(order: Order): Promise<void> {
    say(styled('dim', `> checkout ${order.orderId}: ${order.quantity} × ${order.sku} for ${order.accountId}`));
    if ((await this.shop.checkout(order)) === 'duplicate') {
      const outcome = {
        consumer: 'checkout',
        key: order.orderId,
        messageId: '',
        attempt: 1,
        outcome: 'duplicate',
      } as const;
      say(describeEvent({ type: 'outcome', source: 'checkout', outcome }));
    }
  }

  async send(body: string): Promise<void> {
    say(styled('dim', `> to the orders queue: ${body}`));
    await this.shop.sendOrder(body);
  }

  async dlq(args: string[], files?: Record<string, string>): Promise<void> {
    say(styled('dim', `$ sqs-once ${this.shop.dlqArguments(args).join(' ')}`));
    say(await this.shop.dlq(args, files));
  }

  /** Lets the function's next `operation` take effect, and kills its process before it can hear the answer. */
  killAfter(functionName: string, operation: string): Promise<void> {
    const remove = this.dev.aws.intercept(async (request, next) => {
      const reply = await next();
      if (request.accessKeyId !== functionName || request.operation !== operation) return reply;
      remove();
      this.dev.functions.get(functionName)?.crash();
      throw new ConnectionCut();
    });
    return until(`${functionName} is killed`, () => this.#events.some(({ type }) => type === 'failed'));
  }

  /** DynamoDB refuses this function until it has given a message back to its queue. */
  async outage(functionName: string): Promise<void> {
    let isGivenBack = false;
    const remove = this.dev.aws.intercept(async ({ accessKeyId, service, operation }, next) => {
      if (accessKeyId !== functionName) return next();
      if (service === 'dynamodb') throw new ServiceError('ServiceUnavailable', 'Try again.', { status: 503 });
      const reply = await next();
      isGivenBack ||= operation.startsWith('ChangeMessageVisibility');
      return reply;
    });
    const isRetry = (event: DevEvent) => event.type === 'outcome' && event.outcome.outcome === 'retried';
    await until('a message is given back', () => isGivenBack && this.#events.some(isRetry)).finally(remove);
  }

  skip(seconds: number, reason: string): void {
    say(styled('dim', `> the clock skips ${seconds} s, ${reason}`));
    this.dev.aws.clock.advance(seconds * 1000);
  }

  skipToRedelivery(consumer: ConsumerName): void {
    const { clock, nextVisibleAt } = this.dev.aws;
    const visibleAt = nextVisibleAt(this.shop.queuesOf(consumer).queueUrl) ?? clock.now();
    this.skip(Math.ceil((visibleAt - clock.now()) / 1000), 'until SQS delivers the message again');
  }
}

/** The logs stay out of the story unless it goes wrong. */
function failWithLogs(events: DevEvent[], error: unknown): never {
  for (const line of events.filter(({ type }) => type === 'log').flatMap((log) => describeEvent(log) ?? [])) say(line);
  throw error;
}
