import { DynamoDB } from '@aws-sdk/client-dynamodb';

const { Items = [] } = await new DynamoDB().scan({ TableName: 'balances' });
for (const { account, ...balances } of Items) {
  for (const [currency, cents] of Object.entries(balances)) console.log(account?.S, currency, cents.N);
}
