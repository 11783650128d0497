export { sweeperHandler as handler } from 'sqs-once';
