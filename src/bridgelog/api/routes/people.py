"""Changes to agents and people."""

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bridgelog.api.access import person_of, require_owner
from bridgelog.api.responses import body, respond
from bridgelog.api.routes.pages import sign_in_link
from bridgelog.api.services import Services
from bridgelog.identity.admin import IdentityAdmin, describe_person, profiles_for
from bridgelog.identity.browsers import INVITATION_SECONDS


class _Named(BaseModel):
    name: str


class _Profile(BaseModel):
    profile: str = "standard"


class _NewAgent(_Named, _Profile):
    expires_in_days: float | None = None


def routes(services: Services) -> list[Route]:
    people = services.directory.people

    def roster(request: Request) -> IdentityAdmin:
        person = person_of(request)
        return IdentityAdmin(
            services.directory, services.catalog.config, person, lambda line: services.note(person, line)
        )

    def done(value: object = None) -> Response:
        services.changed()
        return respond(value or {})

    async def profiles(request: Request) -> Response:
        known = profiles_for(person_of(request), services.catalog.config())
        return respond(
            {"profiles": [{"name": name, **known[name].model_dump(mode="json")} for name in known]}
        )

    async def add_agent(request: Request) -> Response:
        new = await body(request, _NewAgent)
        seconds = new.expires_in_days and new.expires_in_days * 86400
        return done(roster(request).add_agent(new.name, new.profile, person_of(request), seconds))

    async def revoke(request: Request) -> Response:
        agent = roster(request).revoke(request.path_params["id"])
        return done({"id": agent.id, "name": agent.name, "saved": not services.directory.saver.problem})

    async def edit_agent(request: Request) -> Response:
        agent = services.directory.agents.find(person_of(request), request.path_params["id"])
        require_owner(request)
        if request.method == "PUT":
            roster(request).set_profile(agent.id, (await body(request, _Profile)).profile)
        else:
            roster(request).restore(agent.id)
        return done()

    async def list_people(request: Request) -> Response:
        require_owner(request)
        return respond({"people": [describe_person(person) for person in people.all()]})

    async def add_person(request: Request) -> Response:
        require_owner(request)
        person = roster(request).add_person((await body(request, _Named)).name)
        return done(describe_person(person) | {"url": sign_in_link(services, person, INVITATION_SECONDS)})

    async def invite(request: Request) -> Response:
        require_owner(request)
        person = people.named((await body(request, _Named)).name)
        return respond({"url": sign_in_link(services, person, INVITATION_SECONDS)})

    async def remove_person(request: Request) -> Response:
        require_owner(request)
        roster(request).remove_person(request.path_params["name"])
        return done({"saved": not services.directory.saver.problem})

    return [
        Route("/api/profiles", profiles),
        Route("/api/me/agents", add_agent, methods=["POST"]),
        Route("/api/me/agents/{id:path}/revoke", revoke, methods=["POST"]),
        Route("/api/me/agents/{id}/restore", edit_agent, methods=["POST"]),
        Route("/api/me/agents/{id}/profile", edit_agent, methods=["PUT"]),
        Route("/api/people", list_people),
        Route("/api/people", add_person, methods=["POST"]),
        Route("/api/invitations", invite, methods=["POST"]),
        Route("/api/people/{name:path}", remove_person, methods=["DELETE"]),
    ]
