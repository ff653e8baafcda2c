# The part of /v1/openapi.json that is the same for every policy. openapi.py adds the tools, the statuses and the states.
openapi: 3.1.0
info: {title: Tools guarded by Cutonce}
paths:
  /v1/plans/{id}:
    get:
      operationId: cutonce_get_plan
      description: Gives one of your own plans whole, with its state, and its answer once it has run.
      parameters: &id [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200":
          description: The plan.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        "404":
          description: You have no plan with this id.
          content: &refusal {application/json: {schema: {$ref: "#/components/schemas/Refusal"}}}
        default: {$ref: "#/components/responses/default"}
    post:
      operationId: cutonce_wait_for_plan
      description: >-
        Waits a while for a person's decision on one of your own plans, and applies it if they approve.
        Repeat this while the status is `needs_approval`.
      parameters: *id
      requestBody:
        description: The arguments of the call that made the plan.
        content: {application/json: {schema: {type: object, additionalProperties: true}}}
components:
  schemas:
    Result:
      type: object
      description: A tool's result. What the proxy says, such as a plan, is JSON in the text of the first block.
      properties:
        content:
          type: array
          items: {type: object, properties: {type: {type: string}, text: {type: string}}}
        structuredContent: {}
        isError: {type: boolean}
    Refusal:
      type: object
      description: The request itself is refused, and no tool was called.
      properties: {error: {type: string}}
      required: [error]
    Plan:
      type: object
      properties:
        id: {type: string}
        state: {type: string}
        plan: {type: array, items: {}}
        changes: {type: array, items: {type: object}}
        changeCounts: {type: object}
        impact: {}
        reason: {type: string}
        answer: {$ref: "#/components/schemas/Result"}
      required: [id, state]
  responses:
    default: {description: The request is refused., content: *refusal}
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    apiKey: {type: apiKey, in: header, name: X-API-Key}
