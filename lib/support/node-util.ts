// An `import` of this module would load all that it otherwise loads on demand, and lengthen every cold start.
export const { inspect, isDeepStrictEqual } = process.getBuiltinModule('node:util');
