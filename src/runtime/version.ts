/** The version of this package, which a test holds equal to the one in `package.json`. */
export const VERSION = "0.1.0";
