// esbuild gathers the imported style sheets into one.
declare module "*.css";
