export { BundledFunction, type BundledFunctionOptions, type BundledFunctionProps } from './bundled-function.js';
export type { Destination } from './destinations.js';
export { MessageStore, type MessageStoreProps } from './message-store.js';
export { TransactionalConsumer, type TransactionalConsumerProps } from './transactional-consumer.js';
export { TransactionalProducer, type TransactionalProducerProps } from './transactional-producer.js';
