"""Changes to agents and people."""

from typing import cast

from pydantic import BaseModel
from starlette.requests import Request
from starlette.routing import Route

from bridgelog.api.access import person_of, require_owner
from bridgelog.api.models import (
    AddedAgent,
    AddedPerson,
    Empty,
    Link,
    Persisted,
    PersonJson,
    PersonList,
    ProfileJson,
    ProfileList,
    RevokedAgent,
)
from bridgelog.api.responses import JsonRoute, body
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

    def admin(request: Request) -> IdentityAdmin:
        person = person_of(request)
        return IdentityAdmin(
            services.directory, services.catalog.config, person, lambda line: services.note(person, line)
        )

    async def profiles(request: Request) -> ProfileList:
        known = profiles_for(person_of(request), services.catalog.config())
        return {
            "profiles": [
                cast(ProfileJson, {"name": name, **known[name].model_dump(mode="json")}) for name in known
            ]
        }

    async def add_agent(request: Request) -> AddedAgent:
        new = await body(request, _NewAgent)
        seconds = new.expires_in_days and new.expires_in_days * 86400
        agent = admin(request).add_agent(new.name, new.profile, person_of(request), seconds)
        services.changed()
        return cast(AddedAgent, agent)

    async def revoke(request: Request) -> RevokedAgent:
        agent = admin(request).revoke(request.path_params["id"])
        services.changed()
        return {"id": agent.id, "name": agent.name, "saved": not services.directory.saver.problem}

    async def edit_agent(request: Request) -> Empty:
        agent = services.directory.agents.find(person_of(request), request.path_params["id"])
        require_owner(request)
        if request.method == "PUT":
            admin(request).set_profile(agent.id, (await body(request, _Profile)).profile)
        else:
            admin(request).restore(agent.id)
        services.changed()
        return {}

    async def list_people(request: Request) -> PersonList:
        require_owner(request)
        return {"people": [cast(PersonJson, describe_person(person)) for person in people.all()]}

    async def add_person(request: Request) -> AddedPerson:
        require_owner(request)
        person = admin(request).add_person((await body(request, _Named)).name)
        url = sign_in_link(services, person, INVITATION_SECONDS)
        services.changed()
        return {**cast(PersonJson, describe_person(person)), "url": url}

    async def invite(request: Request) -> Link:
        require_owner(request)
        person = people.named((await body(request, _Named)).name)
        return {"url": sign_in_link(services, person, INVITATION_SECONDS)}

    async def remove_person(request: Request) -> Persisted:
        require_owner(request)
        admin(request).remove_person(request.path_params["name"])
        services.changed()
        return {"saved": not services.directory.saver.problem}

    return [
        JsonRoute("GET", "/api/profiles", profiles),
        JsonRoute("POST", "/api/me/agents", add_agent),
        JsonRoute("POST", "/api/me/agents/{id:path}/revoke", revoke),
        JsonRoute("POST", "/api/me/agents/{id}/restore", edit_agent),
        JsonRoute("PUT", "/api/me/agents/{id}/profile", edit_agent),
        JsonRoute("GET", "/api/people", list_people),
        JsonRoute("POST", "/api/people", add_person),
        JsonRoute("POST", "/api/invitations", invite),
        JsonRoute("DELETE", "/api/people/{name:path}", remove_person),
    ]
