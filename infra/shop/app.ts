import { App, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { ServiceStack } from './service-stack.js';
import { StateStack } from './state-stack.js';

const app = new App();
const state = new StateStack(app, 'ShopState');
new ServiceStack(app, 'Shop', { state });

Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
