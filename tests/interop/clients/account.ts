// The OAuth state of an application, in the form that the official clients of both eras take.

import type * as v2 from "@modelcontextprotocol/client";

/** Takes the user through the authorization server's pages, and gives the parameters of the callback. */
type SignIn = (url: URL) => Promise<URLSearchParams>;

/** What an application keeps for the SDK. */
export class Account implements v2.OAuthClientProvider {
  redirectUrl: string;
  clientMetadata: v2.OAuthClientMetadata;
  callback = new URLSearchParams();
  #client?: v2.StoredOAuthClientInformation;
  #tokens?: v2.StoredOAuthTokens;
  #discovery?: v2.OAuthDiscoveryState;
  #verifier = "";
  #signIn: SignIn;

  constructor(redirectUrl: string, signIn: SignIn, client?: v2.StoredOAuthClientInformation) {
    this.redirectUrl = redirectUrl;
    this.clientMetadata = { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" };
    this.#signIn = signIn;
    this.#client = client;
  }

  clientInformation = () => this.#client;
  tokens = () => this.#tokens;
  discoveryState = () => this.#discovery;
  codeVerifier = () => this.#verifier;

  saveClientInformation(client: v2.StoredOAuthClientInformation): void {
    this.#client = client;
  }
  saveTokens(tokens: v2.StoredOAuthTokens): void {
    this.#tokens = tokens;
  }
  invalidateCredentials(scope: string): void {
    if (scope === "tokens" || scope === "all") this.#tokens = undefined;
  }
  saveDiscoveryState(discovery: v2.OAuthDiscoveryState): void {
    this.#discovery = discovery;
  }
  saveCodeVerifier(verifier: string): void {
    this.#verifier = verifier;
  }
  async redirectToAuthorization(url: URL): Promise<void> {
    this.callback = await this.#signIn(url);
  }
}
