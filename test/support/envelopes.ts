export const snsEnvelope = (message, more = {}) => ({
  Type: 'Notification',
  MessageId: 'notification-1',
  TopicArn: 'arn:aws:sns:us-east-1:000000000000:topic',
  Message: typeof message === 'string' ? message : JSON.stringify(message),
  ...more,
});

export const eventBridgeEnvelope = (detail, id = 'event-1') => ({ id, 'detail-type': 'Paid', source: 'shop', detail });

export const s3Notification = (key, sequencer = '0A') => ({
  Records: [
    {
      eventSource: 'aws:s3',
      eventName: 'ObjectCreated:Put',
      s3: { bucket: { name: 'uploads' }, object: { key, sequencer } },
    },
  ],
});
