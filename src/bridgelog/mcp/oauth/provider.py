"""Implements the SDK's authorization provider. The SDK checks the request's form, PKCE and the redirect URI."""

from urllib.parse import urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from bridgelog.gateway.services import GatewayServices
from bridgelog.identity.agents import Agent
from bridgelog.identity.oauth_sessions import ACCESS_SECONDS, Tokens
from bridgelog.identity.sessions import clean_name
from bridgelog.mcp.oauth.clients import OAuthClientStore
from bridgelog.mcp.oauth.flows import Code, ConsentRequest, Flows


class Provider(OAuthAuthorizationServerProvider[Code, RefreshToken, AccessToken]):
    """Serves one request, which reached the daemon as `origin`."""

    def __init__(self, services: GatewayServices, flows: Flows, origin: str) -> None:
        self._services = services
        self._flows = flows
        self.origin = origin
        self._clients = OAuthClientStore(services.directory.database)
        self._agents = services.directory.agents
        self._sessions = services.directory.oauth_sessions

    def wrong_resource(self, resource: object) -> str | None:
        """Returns an error if `resource` is another server, to which the client would then send the token."""
        if not resource or str(resource).rstrip("/").lower() in (self.origin, f"{self.origin}/mcp"):
            return None
        return f"Tokens from here are for {self.origin}/mcp only."

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        return self._clients.get(client_id)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        self._clients.register(client_info)

    async def authorize(self, client: OAuthClientInformationFull, params: AuthorizationParams) -> str:
        if problem := self.wrong_resource(params.resource):
            raise AuthorizeError("invalid_target", problem)
        consent = ConsentRequest(client.client_id, clean_name(client.client_name or ""), self.origin, params)
        site = self.origin
        if urlsplit(site).hostname == "localhost" and not self._services.public_url:
            # `bridgelog open` signs in at 127.0.0.1, and a browser keeps the two names' cookies apart.
            site = site.replace("localhost", "127.0.0.1")
        return f"{site}/consent?request={self._flows.consents.add(consent)}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> Code | None:
        return self._flows.codes.get(authorization_code)

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: Code
    ) -> OAuthToken:
        code = authorization_code
        if code.agent_id:
            if (agent := self._agents.get(code.agent_id)) and agent.active:
                self._agents.revoke_for_reuse(agent)
                self._record_change(agent, "revoked, because its sign-in code was used twice")
            raise TokenError("invalid_grant", "The code was used before. Sign in again.")
        person = self._services.directory.people.find(code.person_id)
        if person is None:
            raise TokenError("invalid_grant", "The person who let you in was removed.")
        scope = " ".join(code.scopes)
        agent, tokens = self._sessions.begin(person, code.name, code.profile, client.client_id, scope)
        code.agent_id = agent.id
        self._record_change(agent, f"signed in with OAuth, with profile {code.profile}")
        return _token_response(tokens)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        session = self._sessions.with_refresh_token(refresh_token)
        if session is None or not session.agent.active:
            return None
        return RefreshToken(
            token=refresh_token,
            client_id=session.client_id,
            scopes=session.scope.split(),
            subject=session.agent.id,
        )

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        agent = self._agent_of(refresh_token)
        tokens = self._sessions.refresh(agent, refresh_token.token)
        if tokens is None:
            self._record_change(agent, "revoked, because a redeemed refresh token was used again")
            raise TokenError("invalid_grant", "The refresh token was used before, so its session is revoked.")
        return _token_response(tokens)

    async def load_access_token(self, token: str) -> AccessToken | None:
        session = self._sessions.with_access_token(token)
        if session is None or not session.agent.active:
            return None
        return AccessToken(token=token, client_id=session.client_id, scopes=[], subject=session.agent.id)

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        agent = self._agent_of(token)
        self._agents.revoke(agent)
        self._record_change(agent, "signed out")

    def _agent_of(self, token: AccessToken | RefreshToken) -> Agent:
        agent = self._agents.get(token.subject or "")
        assert agent
        return agent

    def _record_change(self, agent: Agent, event: str) -> None:
        self._services.changed()
        self._services.note(agent.person, f"Agent {agent.name} {event}")


def _token_response(tokens: Tokens) -> OAuthToken:
    return OAuthToken(access_token=tokens.access, refresh_token=tokens.refresh, expires_in=ACCESS_SECONDS)
