declare module 'dynalite/*';
