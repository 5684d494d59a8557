# Berth's native HTTP API. mk/openapi.py turns this into /openapi.json, and cuts /openapi-m1.json from the
# operations marked x-stable. The end-to-end tests hold every reply against it, so reply schemas are closed.
openapi: 3.1.0
info:
  title: Berth
  version: "0.8"
  summary: Sandboxes for AI agents, one microVM each. Compatible with SPACE's native API 0.8.
  description: Sizes of strings are UTF-8 bytes. In a request, null means absent and unknown fields are ignored.
  license: {name: Apache 2.0, url: "https://www.apache.org/licenses/LICENSE-2.0"}
servers:
  - url: /v1
security:
  - bearerAuth: []

paths:
  /health:
    servers: &root [{url: /}]
    get:
      operationId: getHealth
      summary: Say whether this instance of the API can serve
      security: []
      responses:
        "200":
          description: Ready
          content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}
        default: &error {$ref: "#/components/responses/Error"}
  /openapi.json:
    servers: *root
    get:
      operationId: getDescription
      summary: This description
      security: []
      responses: &description
        "200":
          description: An OpenAPI document
          content: {application/json: {schema: {type: object}}}
        default: *error
  /openapi-m1.json:
    servers: *root
    get:
      operationId: getStableDescription
      summary: The 14 stable operations alone, for client generators
      security: []
      responses: *description
  /openapi-full.json:
    servers: *root
    get:
      operationId: getFullDescription
      summary: The same as /openapi.json, since Berth hides no route
      responses: *description

  /sandboxes:
    post:
      operationId: createSandbox
      x-stable: true
      summary: Create a sandbox
      parameters: &action_parameters
        - &key {$ref: "#/components/parameters/IdempotencyKey"}
        - &wait {$ref: "#/components/parameters/Wait"}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateSandboxRequest"}}}
      responses: &accepted
        "202":
          description: Accepted. The operation can be read at once.
          content: {application/json: {schema: {$ref: "#/components/schemas/Accepted"}}}
        default: *error
    get:
      operationId: listSandboxes
      x-stable: true
      summary: List sandboxes, newest first
      description: Each `metadata.KEY=VALUE` in the query keeps only the sandboxes with that entry.
      parameters:
        - &limit {$ref: "#/components/parameters/Limit"}
        - &cursor {$ref: "#/components/parameters/Cursor"}
        - {name: state, in: query, schema: {type: string}}
        - {name: template, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - name: search
          in: query
          description: Part of the name or the ID. The case of ASCII letters is ignored.
          schema: {type: string}
        - name: origin
          in: query
          description: IDs, by commas. Keeps the forks of those sandboxes, and what was created from those snapshots.
          schema: {type: string}
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/SandboxPage"}}}
        default: *error
  /sandboxes/{sandbox_id}:
    parameters: &in_sandbox
      - &sandbox_id {$ref: "#/components/parameters/SandboxId"}
    get:
      operationId: getSandbox
      x-stable: true
      summary: Read a sandbox, without waking it
      responses:
        "200":
          description: The sandbox
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
        default: *error
    patch:
      operationId: updateSandbox
      summary: Replace the metadata or the network policy, or resize a stopped sandbox
      parameters: *action_parameters
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/UpdateSandboxRequest"}}}
      responses: *accepted
    delete:
      operationId: deleteSandbox
      x-stable: true
      summary: Delete a sandbox and its disk
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:pause:
    parameters: *in_sandbox
    post:
      operationId: pauseSandbox
      x-stable: true
      summary: Freeze a running sandbox; its memory stays on the host
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:suspend:
    parameters: *in_sandbox
    post:
      operationId: suspendSandbox
      x-stable: true
      summary: Save memory and disk, and free the host's resources
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:wake:
    parameters: *in_sandbox
    post:
      operationId: wakeSandbox
      x-stable: true
      summary: Run a paused or suspended sandbox again, with its processes
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:resume:
    parameters: *in_sandbox
    post:
      operationId: resumeSandbox
      summary: Run a paused sandbox again
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:restore:
    parameters: *in_sandbox
    post:
      operationId: restoreSandbox
      summary: Run a suspended sandbox again
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:stop:
    parameters: *in_sandbox
    post:
      operationId: stopSandbox
      summary: End every process gently; the disk is kept and the memory lost
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:kill:
    parameters: *in_sandbox
    post:
      operationId: killSandbox
      summary: Cut the power; the disk is kept and the memory lost
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:start:
    parameters: *in_sandbox
    post:
      operationId: startSandbox
      summary: Boot a stopped sandbox afresh
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:set_timeout:
    parameters: *in_sandbox
    post:
      operationId: setSandboxTimeout
      summary: Set the idle timeout and restart the idle clock, without waking the sandbox
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SetTimeoutRequest"}}}
      responses:
        "200":
          description: The new idle deadline
          content: {application/json: {schema: {$ref: "#/components/schemas/IdleDeadline"}}}
        default: *error
  /sandboxes/{sandbox_id}/stats:
    parameters: *in_sandbox
    get:
      operationId: getSandboxStats
      summary: Read limits and counters
      responses:
        "200":
          description: The figures
          content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}
        default: *error
  /sandboxes/{sandbox_id}/metrics-stream:
    parameters: *in_sandbox
    get:
      operationId: streamSandboxMetrics
      summary: Follow the stats
      responses:
        "200":
          description: Each second a `metrics` event that holds a Stats
          content: &sse {text/event-stream: {schema: {type: string}}}
        default: *error
  /sandboxes/{sandbox_id}/lifecycle-events:
    parameters: *in_sandbox
    get:
      operationId: streamLifecycleEvents
      summary: Follow the events of all the sandbox's operations, past ones first
      parameters:
        - &last_event_id {$ref: "#/components/parameters/LastEventId"}
      responses:
        "200":
          description: Events that each hold an OperationEvent
          content: *sse
        default: *error

  /sandboxes/{sandbox_id}/snapshots:
    parameters: *in_sandbox
    post:
      operationId: createSnapshot
      summary: Take a snapshot, which outlives the sandbox until it is deleted
      parameters: [*key]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateSnapshotRequest"}}}
      responses:
        "201":
          description: It is ready
          content: &snapshot_content {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
        default: *error
    get:
      operationId: listSandboxSnapshots
      summary: List a sandbox's snapshots, newest first, also after it is deleted
      parameters: &snapshot_filters
        - *limit
        - *cursor
        - {name: label, in: query, schema: {type: string}}
      responses: &snapshot_page
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotPage"}}}
        default: *error
  /sandboxes/{sandbox_id}/snapshots/{snapshot_id}:
    parameters:
      - *sandbox_id
      - &snapshot_id {name: snapshot_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getSandboxSnapshot
      summary: Read one of a sandbox's snapshots
      responses: &snapshot_read
        "200": {description: The snapshot, content: *snapshot_content}
        default: *error
  /sandboxes/{sandbox_id}/diff:
    parameters: *in_sandbox
    get:
      operationId: listChanges
      summary: List the files that were added, modified or removed, depth first and by name
      parameters:
        - {name: from, in: query, required: true, schema: {$ref: "#/components/schemas/SnapshotReference"}}
        - name: to
          in: query
          description: By default the present.
          schema: {$ref: "#/components/schemas/SnapshotReference"}
        - {name: path, in: query, description: Only this absolute path and what lies below it., schema: {type: string}}
        - *limit
        - *cursor
      responses:
        "200":
          description: A page. All the pages of a diff show the same two instants
          content: {application/json: {schema: {$ref: "#/components/schemas/ChangePage"}}}
        default: *error
  /sandboxes/{sandbox_id}/snapshot-files/content:
    parameters: *in_sandbox
    get:
      operationId: downloadSnapshotFile
      summary: Read a file of any size as it was in a snapshot
      parameters:
        - {name: snapshot, in: query, required: true, schema: {$ref: "#/components/schemas/SnapshotReference"}}
        - {name: path, in: query, required: true, schema: {type: string, minLength: 1, maxLength: 4095}}
        - {name: user, in: query, schema: {$ref: "#/components/schemas/User"}}
        - {name: Range, in: header, description: One range of bytes., schema: {type: string}}
        - {name: If-Range, in: header, description: The ETag of an earlier reply., schema: {type: string}}
      responses:
        "200": {description: The file, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        "206": {description: The range, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: *error
  /snapshots:
    get:
      operationId: listSnapshots
      summary: List all snapshots, newest first
      parameters: *snapshot_filters
      responses: *snapshot_page
  /snapshots/{snapshot_id}:
    parameters: [*snapshot_id]
    get:
      operationId: getSnapshot
      summary: Read a snapshot
      responses: *snapshot_read
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot, which harms nothing that was made from it
      parameters: [*key]
      responses:
        "204": {description: It is gone}
        default: *error
  /sandboxes/{sandbox_id}:checkpoint:
    parameters: *in_sandbox
    post:
      operationId: checkpointSandbox
      summary: Take a full snapshot that is pruned in time, and goes with the sandbox
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:enable_snapshots:
    parameters: *in_sandbox
    post:
      operationId: enableSandboxSnapshots
      summary: Start taking rolling snapshots
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:disable_snapshots:
    parameters: *in_sandbox
    post:
      operationId: disableSandboxSnapshots
      summary: Stop taking rolling snapshots
      parameters: *action_parameters
      responses: *accepted
  /sandboxes/{sandbox_id}:rollback:
    parameters: *in_sandbox
    post:
      operationId: rollbackSandbox
      summary: Go back to a snapshot; the policy, the grants and the audit log stay as they are
      parameters: *action_parameters
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RollbackRequest"}}}
      responses: *accepted
  /sandboxes/{sandbox_id}:fork:
    parameters: *in_sandbox
    post:
      operationId: forkSandbox
      summary: Copy a sandbox with its running processes, into all of the children or none
      parameters: [*key]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ForkRequest"}}}
      responses:
        "201":
          description: The children are running
          content: {application/json: {schema: {$ref: "#/components/schemas/ForkResult"}}}
        default: *error

  /operations/{operation_id}:
    parameters: &in_operation
      - {name: operation_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getOperation
      x-stable: true
      summary: Read an operation, also after its sandbox is deleted
      parameters: [*wait]
      responses:
        "200":
          description: The operation
          content: {application/json: {schema: {$ref: "#/components/schemas/Operation"}}}
        default: *error
  /operations/{operation_id}/events:
    parameters: *in_operation
    get:
      operationId: listOperationEvents
      summary: List an operation's events, or follow them to its end
      parameters: [*limit, *cursor, *last_event_id]
      responses:
        "200":
          description: "A page, or with `Accept: text/event-stream` events that each hold an OperationEvent"
          content:
            application/json: {schema: {$ref: "#/components/schemas/OperationEventPage"}}
            text/event-stream: {schema: {type: string}}
        default: *error

  /templates:
    get:
      operationId: listTemplates
      summary: List the operator's templates and the tenant's
      parameters:
        - *limit
        - *cursor
        - {name: all, in: query, description: Also those with no tag., schema: {type: boolean}}
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/TemplatePage"}}}
        default: *error
  /templates/{name}:
    parameters:
      - &template_name {name: name, in: path, required: true, schema: {type: string}}
    get:
      operationId: getTemplate
      summary: Read a template
      responses: &template_read
        "200":
          description: The template
          content: {application/json: {schema: {$ref: "#/components/schemas/Template"}}}
        default: *error
    delete:
      operationId: deleteTemplate
      summary: Delete a template, with its builds and its part of the step cache
      responses: &template_gone
        "204": {description: It is gone}
        default: *error
  /templates/{name}/tags/{tag}:
    parameters:
      - *template_name
      - {name: tag, in: path, required: true, schema: {type: string}}
    put:
      operationId: tagTemplate
      summary: Point a tag at a ready build
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TagRequest"}}}
      responses: *template_read
    delete:
      operationId: untagTemplate
      summary: Remove a tag
      responses: *template_gone
  /templates/{name}/uploads/{key}:
    parameters:
      - *template_name
      - {name: key, in: path, required: true, schema: {$ref: "#/components/schemas/UploadKey"}}
    put:
      operationId: uploadTemplateFile
      summary: Upload a tar for the template's builds
      requestBody:
        required: true
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses: &template_upload
        "200":
          description: The server has it
          content: {application/json: {schema: {$ref: "#/components/schemas/TemplateUpload"}}}
        default: *error
    get:
      operationId: getTemplateUpload
      summary: Ask whether the server has an upload
      responses: *template_upload
  /templates/{name}/builds:
    parameters: [*template_name]
    post:
      operationId: createBuild
      summary: Build the template, which is made if it is new
      parameters: [*key, *wait]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateBuildRequest"}}}
      responses:
        "202":
          description: It has started
          content: &build_content {application/json: {schema: {$ref: "#/components/schemas/Build"}}}
        default: *error
    get:
      operationId: listBuilds
      summary: List the template's builds, newest first
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/BuildPage"}}}
        default: *error
  /templates/{name}/builds/{build_id}:
    parameters: &in_build
      - *template_name
      - {name: build_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getBuild
      summary: Read a build
      parameters: [*wait]
      responses:
        "200": {description: The build, content: *build_content}
        default: *error
  /templates/{name}/builds/{build_id}/log:
    parameters: *in_build
    get:
      operationId: listBuildLog
      summary: List a build's log, or follow it
      parameters: [*limit, *cursor, *last_event_id]
      responses:
        "200":
          description: >-
            A page, or with `Accept: text/event-stream` a `build.log` event for each BuildLogEntry, and then
            `build.ended` with the Build
          content:
            application/json: {schema: {$ref: "#/components/schemas/BuildLogPage"}}
            text/event-stream: {schema: {type: string}}
        default: *error

  /sandboxes/{sandbox_id}/commands:
    parameters: *in_sandbox
    post:
      operationId: createCommand
      x-stable: true
      summary: Create a command, which its first attach starts
      parameters:
        - *key
        - &reader_id {$ref: "#/components/parameters/ReaderId"}
      requestBody: &command_body
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateCommandRequest"}}}
      responses:
        "201":
          description: "The command, or with `Accept: text/event-stream` its events, led by a `command` event"
          content:
            application/json: {schema: {$ref: "#/components/schemas/Command"}}
            text/event-stream: {schema: {type: string}}
        default: *error
  /sandboxes/{sandbox_id}/exec:
    parameters: *in_sandbox
    post:
      operationId: execCommand
      summary: Run a command to its end, and return its output
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ExecRequest"}}}
      responses:
        "200":
          description: The command has ended
          content: {application/json: {schema: {$ref: "#/components/schemas/ExecResult"}}}
        default: *error
  /sandboxes/{sandbox_id}/processes:
    parameters: *in_sandbox
    get:
      operationId: listProcesses
      x-stable: true
      summary: List running processes, by ID
      parameters:
        - *limit
        - *cursor
        - {name: state, in: query, description: "`all` adds those that have exited.", schema: {type: string}}
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/ProcessPage"}}}
        default: *error
  /sandboxes/{sandbox_id}/processes/{process_id}:
    parameters: &in_process
      - *sandbox_id
      - {name: process_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getProcess
      x-stable: true
      summary: Read a process that has started
      responses:
        "200":
          description: The process
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        default: *error
  /sandboxes/{sandbox_id}/processes/{process_id}:signal:
    parameters: *in_process
    post:
      operationId: signalProcess
      x-stable: true
      summary: Send a signal to the process's group
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ProcessSignalRequest"}}}
      responses: &ok
        "200":
          description: Done
          content: {application/json: {schema: {$ref: "#/components/schemas/Ok"}}}
        default: *error
  /sandboxes/{sandbox_id}/processes/{process_id}:kill:
    parameters: *in_process
    post:
      operationId: killProcess
      x-stable: true
      summary: Kill the process and all that it started
      responses: *ok
  /sandboxes/{sandbox_id}/processes/{process_id}/stdin:
    parameters: *in_process
    post:
      operationId: writeProcessInput
      summary: Stream input to a command made with `start` and `stdin`
      parameters:
        - *key
        - {name: close, in: query, description: End the input after these bytes., schema: {type: boolean}}
      requestBody:
        content: &bytes {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: The process has been given every byte}
        default: *error
  /sandboxes/{sandbox_id}/processes/{process_id}/events:
    parameters: *in_process
    get:
      operationId: streamProcessEvents
      summary: Follow a process by API key, with no live session
      parameters:
        - *last_event_id
        - *reader_id
        - {name: follow, in: query, description: "`false` ends at the output so far.", schema: {type: boolean}}
      responses:
        "200": &stream_events
          description: Events that each hold a StreamEvent
          content: *sse
        default: *error

  /sandboxes/{sandbox_id}/process-sessions:
    parameters: *in_sandbox
    post:
      operationId: createProcessSession
      summary: Create a command, as a Session
      parameters: [*key]
      requestBody: *command_body
      responses: &session_created
        "201":
          description: The session, with its token
          content: &session {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
        default: *error
  /sandboxes/{sandbox_id}/terminal-sessions:
    parameters: *in_sandbox
    post:
      operationId: createTerminalSession
      summary: Create a terminal, which its first WebSocket starts
      parameters: [*key]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateTerminalSessionRequest"}}}
      responses: *session_created
  /sandboxes/{sandbox_id}/file-watch-sessions:
    parameters: *in_sandbox
    post:
      operationId: createFileWatchSession
      summary: Create a watch, which reports changes while a client is attached
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateFileWatchSessionRequest"}}}
      responses: *session_created
  /sandboxes/{sandbox_id}/port-sessions:
    parameters: *in_sandbox
    post:
      operationId: createPortSession
      summary: Create a proxy to a port on the guest's loopback
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreatePortSessionRequest"}}}
      responses: *session_created
  /sandboxes/{sandbox_id}/sessions:
    parameters: *in_sandbox
    get:
      operationId: listSessions
      summary: List sessions, newest first
      parameters:
        - *limit
        - *cursor
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/SessionKind"}}
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/SessionPage"}}}
        default: *error
  /sandboxes/{sandbox_id}/sessions/{session_id}:
    parameters:
      - *sandbox_id
      - &session_id {name: session_id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getSession
      summary: Read a session
      responses: &session_read
        "200": {description: The session, content: *session}
        default: *error
    delete:
      operationId: revokeSession
      summary: Revoke a session and close its streams
      responses: *session_read

  /sessions/{session_id}/events:
    parameters: [*session_id]
    get:
      operationId: streamSessionEvents
      x-stable: true
      summary: Follow a process or a watch
      description: The bearer is the session's token, or the tenant's key.
      parameters: [*last_event_id, *reader_id]
      responses:
        "200": *stream_events
        default: &session_error {$ref: "#/components/responses/SessionError"}
  /sessions/{session_id}/attach:
    parameters: [*session_id]
    get:
      operationId: attachSession
      summary: Attach to a process, a terminal or a watch by WebSocket
      description: The token is a bearer, an offered subprotocol, or the first frame.
      security: [{bearerAuth: []}, {}]
      parameters:
        - *last_event_id
        - name: last_event_id
          in: query
          description: Last-Event-ID, for clients that cannot set a header.
          schema: {type: integer, format: int64, minimum: 0}
        - name: input_id
          in: query
          description: Names the client's input across its sockets, so that what is sent again is not typed twice.
          schema: {type: string, pattern: "^[0-9a-fA-F]{16}$"}
        - name: input_offset
          in: query
          description: How many bytes of that input come before this socket's first.
          schema: {type: integer, format: int64, minimum: 0}
      responses:
        "101": {description: "Text frames: each a StreamEvent from the server, or a ClientFrame to it"}
        default: *session_error
  /sessions/{session_id}/proxy:
    parameters:
      - *session_id
      - name: half_close
        in: query
        description: For protocol `tcp`. An empty binary message then ends one direction.
        schema: {type: boolean}
    <<: &any_method
      get: &proxied
        summary: Pass the request to the guest's port
        responses:
          default:
            description: The guest's reply, or an error
            content: {"*/*": {}}
      head: *proxied
      post: *proxied
      put: *proxied
      patch: *proxied
      delete: *proxied
      options: *proxied
  /sessions/{session_id}/proxy/{path}:
    parameters:
      - *session_id
      - &proxy_path {name: path, in: path, required: true, description: May hold slashes., schema: {type: string}}
    <<: *any_method

  /sandboxes/{sandbox_id}/ports:
    parameters: *in_sandbox
    get:
      operationId: listPorts
      summary: List the ports that have been opened
      responses:
        "200":
          description: The exposures
          content: {application/json: {schema: {$ref: "#/components/schemas/ExposureList"}}}
        default: *error
  /sandboxes/{sandbox_id}/ports/{port}/open:
    parameters: &in_port
      - *sandbox_id
      - &port {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    post:
      operationId: openPort
      summary: Serve a port at its `proxy` route, to the tenant or to anyone
      parameters: [*key]
      requestBody: &exposure_body
        content: {application/json: {schema: {$ref: "#/components/schemas/ExposureRequest"}}}
      responses: &exposure
        "200":
          description: The exposure, in force
          content: {application/json: {schema: {$ref: "#/components/schemas/ExposureReply"}}}
        default: *error
  /sandboxes/{sandbox_id}/ports/{port}/close:
    parameters: *in_port
    post:
      operationId: closePort
      summary: Stop serving a port
      parameters: [*key]
      requestBody: *exposure_body
      responses: *exposure
  /sandboxes/{sandbox_id}/ports/{port}/proxy:
    description: A public port needs no key.
    parameters: *in_port
    <<: *any_method
  /sandboxes/{sandbox_id}/ports/{port}/proxy/{path}:
    parameters: [*sandbox_id, *port, *proxy_path]
    <<: *any_method

  /sandboxes/{sandbox_id}/files/content:
    parameters:
      - *sandbox_id
      - {name: path, in: query, required: true, schema: {$ref: "#/components/schemas/Path"}}
      - {name: user, in: query, schema: {$ref: "#/components/schemas/User"}}
    put:
      operationId: uploadFile
      summary: Replace a file of any size atomically, making its parents
      parameters:
        - name: mode
          in: query
          description: Permissions in octal. By default those of the file that is replaced, or 644.
          schema: {type: string, pattern: "^[0-7]{1,4}$"}
      requestBody: {content: *bytes}
      responses: &written
        "200":
          description: The file is in place
          content: {application/json: {schema: {$ref: "#/components/schemas/FileWritten"}}}
        default: *error
    get:
      operationId: downloadFile
      summary: Read a file of any size
      parameters:
        - {name: Range, in: header, description: One range of bytes., schema: {type: string}}
        - {name: If-Range, in: header, description: The ETag of an earlier reply., schema: {type: string}}
      responses:
        "200": {description: The file, content: *bytes}
        "206": {description: The range, content: *bytes}
        default: *error
  /sandboxes/{sandbox_id}/files:stat:
    parameters: *in_sandbox
    post:
      operationId: statFile
      summary: Describe a path, without following a final link
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileStatRequest"}}}
      responses:
        "200":
          description: The entry
          content: {application/json: {schema: {$ref: "#/components/schemas/FileEntry"}}}
        default: *error
  /sandboxes/{sandbox_id}/files:list:
    parameters: *in_sandbox
    post:
      operationId: listFiles
      summary: List a directory, depth first and by name
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileListRequest"}}}
      responses:
        "200":
          description: At most 10000 entries
          content: {application/json: {schema: {$ref: "#/components/schemas/FileList"}}}
        default: *error
  /sandboxes/{sandbox_id}/files:read:
    parameters: *in_sandbox
    post:
      operationId: readFile
      summary: Read part of a file
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileReadRequest"}}}
      responses:
        "200": {description: The bytes; fewer at the end of the file, content: *bytes}
        default: *error
  /sandboxes/{sandbox_id}/files:write:
    parameters: *in_sandbox
    post:
      operationId: writeFile
      summary: Replace a file atomically, or append to it
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileWriteRequest"}}}
      responses: *written
  /sandboxes/{sandbox_id}/files:write_batch:
    parameters: *in_sandbox
    post:
      operationId: writeFiles
      summary: Write several files, in order
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileWriteBatchRequest"}}}
      responses:
        "200":
          description: Every file is in place
          content: {application/json: {schema: {$ref: "#/components/schemas/FilesWritten"}}}
        default: *error
  /sandboxes/{sandbox_id}/files:mkdir:
    parameters: *in_sandbox
    post:
      operationId: makeDirectory
      summary: Make a directory, unless it exists
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileMkdirRequest"}}}
      responses: *ok
  /sandboxes/{sandbox_id}/files:remove:
    parameters: *in_sandbox
    post:
      operationId: removeFile
      summary: Remove a path, unless it is absent
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileRemoveRequest"}}}
      responses: *ok
  /sandboxes/{sandbox_id}/files:rename:
    parameters: *in_sandbox
    post:
      operationId: renameFile
      summary: Move a path
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FileRenameRequest"}}}
      responses: *ok

  /sandboxes/{sandbox_id}/network-policy:
    parameters: *in_sandbox
    get:
      operationId: getNetworkPolicy
      summary: Read the policy in force; 404 if there is none
      responses: &policy
        "200":
          description: The policy in force, with its profiles merged in
          headers: {ETag: {schema: {type: string}}}
          content: &policy_content {application/json: {schema: {$ref: "#/components/schemas/NetworkPolicy"}}}
        default: *error
    put:
      operationId: setNetworkPolicy
      summary: Replace the policy, for open connections too, without waking the sandbox
      parameters: [*key]
      requestBody: {required: true, content: *policy_content}
      responses: *policy
  /sandboxes/{sandbox_id}/credentials/{secret}:
    parameters:
      - *sandbox_id
      - &secret {name: secret, in: path, required: true, description: Its name or ID., schema: {type: string}}
    delete:
      operationId: revokeCredential
      summary: Take a secret's grants from the sandbox and all its descendants
      parameters: [*key]
      responses:
        "204": {description: The sandbox can no longer use the secret}
        default: *error
  /sandboxes/{sandbox_id}/audit:
    parameters: *in_sandbox
    get:
      operationId: listAuditRecords
      summary: List the audit log, oldest first, or follow it. It outlives the sandbox
      parameters:
        - *limit
        - *cursor
        - *last_event_id
        - {name: kind, in: query, schema: {$ref: "#/components/schemas/AuditKind"}}
        - {name: verdict, in: query, schema: {$ref: "#/components/schemas/Verdict"}}
        - &for_tenant {$ref: "#/components/parameters/ForTenant"}
      responses:
        "200":
          description: "A page, or with `Accept: text/event-stream` an `audit` event for each AuditRecord"
          content:
            application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}
            text/event-stream: {schema: {type: string}}
        default: *error

  /secrets:
    post:
      operationId: createSecret
      summary: Store a secret, which no route returns
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateSecretRequest"}}}
      responses:
        "201":
          description: It is durable
          content: &secret_content {application/json: {schema: {$ref: "#/components/schemas/Secret"}}}
        default: *error
    get:
      operationId: listSecrets
      summary: List secrets
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/SecretPage"}}}
        default: *error
  /secrets/{secret}:
    parameters: [*secret]
    get:
      operationId: getSecret
      summary: Describe a secret
      responses: &secret_read
        "200": {description: "The secret, without its value", content: *secret_content}
        default: *error
    put:
      operationId: rotateSecret
      summary: Replace a secret's value, for every request from now on
      parameters: [*key]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/SecretValue"}}}
      responses: *secret_read
    delete:
      operationId: deleteSecret
      summary: Delete a secret, which ends its grants
      responses:
        "204": {description: It is gone}
        default: *error

  /encryption-key:
    get:
      operationId: getEncryptionKey
      summary: Describe the tenant's encryption key
      responses: &encryption_key
        "200":
          description: The key's description, with neither the key nor a token
          content: {application/json: {schema: {$ref: "#/components/schemas/EncryptionKey"}}}
        default: *error
    put:
      operationId: setEncryptionKey
      summary: Bring a key that seals the tenant's secrets, suspended sandboxes and snapshots
      parameters: [*key]
      requestBody: &key_source
        required: true
        content: &key_source_content {application/json: {schema: {$ref: "#/components/schemas/EncryptionKeySource"}}}
      responses: *encryption_key
  /encryption-key/rotate:
    post:
      operationId: rotateEncryptionKey
      summary: Wrap the data key under a new key, or with no body under the newest version of the key in Vault
      parameters: [*key]
      requestBody: {content: *key_source_content}
      responses: *encryption_key
  /encryption-key/withdraw:
    post:
      operationId: withdrawEncryptionKey
      summary: Forget the key or the token, so that nothing sealed can be read
      parameters: [*key]
      responses: *encryption_key
  /encryption-key/restore:
    post:
      operationId: restoreEncryptionKey
      summary: Give the key back, or a new token for its Vault
      parameters: [*key]
      requestBody: *key_source
      responses: *encryption_key

  /hosts:
    get:
      operationId: listHosts
      summary: List the hosts, by name. Every route for hosts needs an operator's key
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/HostPage"}}}
        default: *error
  /hosts/{host}:
    parameters: &host [{name: host, in: path, required: true, schema: {type: string}}]
    get:
      operationId: getHost
      summary: Describe a host
      responses: &host_read
        "200":
          description: The host
          content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
        default: *error
    delete:
      operationId: forgetHost
      summary: Take a lost host off the list
      x-pool-only: true
      parameters:
        - {name: force, in: query, description: Give up the sandboxes that it still has., schema: {type: boolean}}
      responses:
        "204": {description: It is gone}
        default: *error
  /hosts/{host}:cordon:
    parameters: *host
    post:
      operationId: cordonHost
      summary: Place no more sandboxes on a host
      responses: *host_read
  /hosts/{host}:uncordon:
    parameters: *host
    post:
      operationId: uncordonHost
      summary: Place sandboxes on a host again
      responses: *host_read
  /hosts/{host}:drain:
    parameters: *host
    post:
      operationId: drainHost
      summary: Cordon a host, and move its sandboxes to others for 20 seconds
      description: Repeat it until no sandbox is `moved` or `moving`.
      parameters:
        - {name: dry_run, in: query, description: Change nothing., schema: {type: boolean}}
      responses:
        "200":
          description: What has become of each sandbox, or would
          content: {application/json: {schema: {$ref: "#/components/schemas/Drain"}}}
        default: *error
  /hosts/{host}:rebuild:
    parameters: *host
    post:
      operationId: rebuildHost
      summary: Have a host put its sandboxes, snapshots and usage back into the directory
      responses:
        "204": {description: The directory has them. The usage follows within seconds}
        default: *error

  /tenants:
    post:
      operationId: createTenant
      summary: Make a tenant. Every route under /tenants needs an operator's key
      parameters: [*key]
      requestBody: &tenant_terms
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TenantTerms"}}}
      responses:
        "201": &tenant_read
          description: The tenant
          content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
        default: *error
    get:
      operationId: listTenants
      summary: List the tenants that are not erased, by name
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/TenantPage"}}}
        default: *error
  /tenants/{tenant}:
    parameters: &tenant [{name: tenant, in: path, required: true, description: A name or an ID., schema: {type: string}}]
    get:
      operationId: getTenant
      summary: Describe a tenant
      responses: &tenant_replies
        "200": *tenant_read
        default: *error
    patch:
      operationId: updateTenant
      summary: Change a tenant's quota or private ranges. What is absent stays, and a null takes a limit away
      requestBody: *tenant_terms
      responses: *tenant_replies
    delete:
      operationId: eraseTenant
      summary: Erase a suspended tenant, for good
      description: It works for 20 seconds. Repeat it while it answers 202.
      responses:
        "200": *tenant_read
        "202": *tenant_read
        default: *error
  /tenants/{tenant}:suspend:
    parameters: *tenant
    post:
      operationId: suspendTenant
      summary: Refuse a tenant's requests, and suspend its sandboxes
      responses: *tenant_replies
  /tenants/{tenant}:resume:
    parameters: *tenant
    post:
      operationId: resumeTenant
      summary: End a tenant's suspension
      responses: *tenant_replies
  /tenant:
    get:
      operationId: getOwnTenant
      summary: Describe the tenant of this key
      responses: *tenant_replies
  /keys:
    parameters: [*for_tenant]
    post:
      operationId: createKey
      summary: Make an API key. The reply is the only place that ever holds it
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/KeyTerms"}}}
      responses:
        "201":
          description: The key
          content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}
        default: *error
    get:
      operationId: listKeys
      summary: List the keys that are not revoked
      parameters: [*limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/KeyPage"}}}
        default: *error
  /keys/{key_id}:
    parameters: [{name: key_id, in: path, required: true, schema: {type: string}}, *for_tenant]
    delete:
      operationId: revokeKey
      summary: Revoke a key
      responses:
        "204": {description: No API accepts it any more}
        default: *error
  /sign-ins:
    post:
      operationId: createSignIn
      summary: Make a code that stands for this key, once, so that a link to the console need not hold the key
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/SignInTerms"}}}
      responses:
        "201":
          description: The code
          content: {application/json: {schema: {$ref: "#/components/schemas/SignIn"}}}
        default: *error
  /sign-ins:redeem:
    post:
      operationId: redeemSignIn
      summary: Use up a code. One that is unknown, used or expired is 401
      security: []
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RedeemRequest"}}}
      responses:
        "200":
          description: The key that made the code
          content: {application/json: {schema: {$ref: "#/components/schemas/Redeemed"}}}
        default: *error
  /usage:
    get:
      operationId: getUsage
      summary: A tenant's usage over whole hours, for at most 32 days
      parameters:
        - *for_tenant
        - {name: from, in: query, description: A date or a time. By default the start of the month., schema: {type: string}}
        - {name: to, in: query, description: A date or a time. By default now., schema: {type: string}}
        - {name: step, in: query, schema: {type: string, enum: [total, day, hour], default: total}}
        - {name: format, in: query, schema: {type: string, enum: [json, csv], default: json}}
      responses:
        "200":
          description: A row for each step
          content:
            application/json: {schema: {$ref: "#/components/schemas/UsageRows"}}
            text/csv: {schema: {type: string}}
        default: *error
  /audit-logs:
    get:
      operationId: listAuditLogs
      summary: List the sandboxes that have an audit log, deleted ones included
      parameters: [*for_tenant, *limit, *cursor]
      responses:
        "200":
          description: A page
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditLogPage"}}}
        default: *error
  /connections:
    get:
      operationId: traceConnections
      summary: Find whose outbound connections these were, newest first. It needs an operator's key
      parameters:
        - {name: address, in: query, schema: {type: string}}
        - {name: port, in: query, schema: {type: integer}}
        - {name: source_address, in: query, schema: {type: string}}
        - {name: source_port, in: query, schema: {type: integer}}
        - {name: from, in: query, description: A date or a time., schema: {type: string}}
        - {name: to, in: query, description: A date or a time., schema: {type: string}}
        - *limit
      responses:
        "200":
          description: Those that match
          content: {application/json: {schema: {$ref: "#/components/schemas/Connections"}}}
        default: *error

components:
  securitySchemes:
    bearerAuth: {type: http, scheme: bearer}

  parameters:
    SandboxId: {name: sandbox_id, in: path, required: true, schema: {type: string}}
    ForTenant:
      name: tenant
      in: query
      description: For an operator, the name or ID of the tenant to act for.
      schema: {type: string}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A repeat of the request with the same key gets the first result, and acts no more.
      schema: {type: string, minLength: 1, maxLength: 1024}
    Wait:
      name: wait
      in: query
      description: Answer once the operation has ended.
      schema: {type: boolean}
    Limit:
      name: limit
      in: query
      description: Absent or 0 means 100. Cut to 1000.
      schema: {type: integer, minimum: 0, maximum: 65535}
    Cursor:
      name: cursor
      in: query
      description: The `next_cursor` of the page before.
      schema: {type: string, maxLength: 4096}
    LastEventId:
      name: Last-Event-ID
      in: header
      description: Resume just after this event.
      schema: {type: integer, format: int64, minimum: 0}
    ReaderId:
      name: reader_id
      in: query
      description: 16 random hex digits, the same on each of a reader's connections to one process's events.
      schema: {type: string}

  responses:
    Error:
      description: A failure
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    SessionError:
      description: A failure, in the data plane's form
      content: {application/json: {schema: {$ref: "#/components/schemas/SessionError"}}}

  schemas:
    Error:
      type: object
      additionalProperties: false
      required: [code, message, request_id, retryable, details]
      properties:
        code:
          type: string
          enum:
            [invalid_request, unauthorized, forbidden, not_found, conflict, idempotency_conflict, failed_precondition,
             quota_exceeded, rate_limited, internal, capacity_unavailable, service_unavailable]
        message: {type: string}
        request_id: {type: string, minLength: 1}
        retryable: {type: boolean}
        details: {type: array, items: {$ref: "#/components/schemas/ErrorDetail"}}
    ErrorDetail:
      type: object
      additionalProperties: false
      required: [key, value]
      properties:
        key: {type: string}
        value: {type: string}
    SessionError:
      type: object
      additionalProperties: false
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/SessionFault"}
    SessionFault:
      type: object
      additionalProperties: false
      required: [code, message, retryable]
      properties:
        code:
          type: string
          enum:
            [invalid_request, unauthorized, forbidden, not_found, conflict, rate_limited, internal, not_ready,
             service_unavailable, stream_unavailable, upstream_error]
        message: {type: string}
        retryable: {type: boolean}
        details: {type: object, additionalProperties: {type: string}}
    Ok:
      type: object
      additionalProperties: false
      required: [ok]
      properties:
        ok: {type: boolean, enum: [true]}
    Health:
      type: object
      additionalProperties: false
      required: [status]
      properties:
        status: {type: string, enum: [ok]}

    Environment:
      type: object
      description: At most 256 entries, with keys of 128 bytes, values of 8192, and 65536 in all.
      additionalProperties: {type: string}
    Metadata:
      type: object
      description: Strings, int64s or booleans. At most 64, with keys of 128 bytes, strings of 1024, and 16384 in all.
      additionalProperties: true
    Duration:
      type: string
      description: A positive decimal number and one unit of s, m, h or d, such as 30s or 1.5m.
    CreateSandboxRequest:
      type: object
      properties:
        template: {type: string, description: "`name`, `name:tag` or `name@sha256:HEX`. By default `base`."}
        snapshot_id: {type: string, description: "In place of `template`. It fixes the size, and holds no policy."}
        runtime: {type: string, description: "`firecracker` or `fc`: a microVM on the host's driver."}
        name: {type: string, maxLength: 256}
        env: {$ref: "#/components/schemas/Environment"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        resources: {$ref: "#/components/schemas/ResourcesRequest"}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
        idle_timeout: {$ref: "#/components/schemas/Duration"}
        idle_action: {type: string, enum: [suspend, delete]}
        host_labels:
          description: It runs only on hosts that have all of these labels, now and after any move.
          type: object
          maxProperties: 16
          additionalProperties: {type: string}
        preferred_host: {type: string, description: The host to start on if that can take it.}
    ResourcesRequest:
      type: object
      properties:
        vcpu: {type: integer, minimum: 1, maximum: 32}
        memory_mib: {type: integer, minimum: 128}
        disk_mib: {type: integer, minimum: 1, maximum: 131072}
    UpdateSandboxRequest:
      type: object
      description: The disk cannot be resized.
      properties:
        metadata: {$ref: "#/components/schemas/Metadata"}
        resources: {$ref: "#/components/schemas/ResourcesRequest"}
        network_policy:
          type: object
          required: [mode]
          properties:
            mode: {type: string, enum: [set, inherit_template_default], description: The second means no policy.}
            policy: {$ref: "#/components/schemas/NetworkPolicy"}
    SetTimeoutRequest:
      type: object
      required: [timeout]
      properties:
        timeout: {$ref: "#/components/schemas/Duration"}
    IdleDeadline:
      type: object
      additionalProperties: false
      required: [sandbox_id, idle_timeout, expires_at]
      properties:
        sandbox_id: {type: string}
        idle_timeout: {type: string}
        expires_at: &optional_time {type: [string, "null"], format: date-time}
    SandboxState:
      type: string
      enum:
        [creating, starting, running, pausing, paused, resuming, suspending, suspended, restoring, migrating, stopping,
         stopped, failed, deleting, deleted]
    Sandbox:
      type: object
      additionalProperties: false
      required:
        [id, name, state, failure_code, conditions, template, template_digest, resources, metadata, expires_at,
         idle_timeout, idle_action, created_at, updated_at, driver, accel, allocated, parent_id, snapshot_id,
         rolling_snapshots, recovery, host, host_labels]
      properties:
        id: {type: string}
        name: &optional_text {type: [string, "null"]}
        state: {$ref: "#/components/schemas/SandboxState"}
        failure_code: {type: [string, "null"], enum: [runtime_failure, null]}
        conditions: {type: array, items: {$ref: "#/components/schemas/Condition"}}
        template: {type: string}
        template_digest: *optional_text
        resources: {$ref: "#/components/schemas/Resources"}
        metadata: {$ref: "#/components/schemas/Metadata"}
        expires_at: *optional_time
        idle_timeout: *optional_text
        idle_action: {type: [string, "null"], enum: [suspend, delete, null]}
        created_at: &time {type: string, format: date-time}
        updated_at: *time
        host: {type: string}
        host_labels: {type: object, additionalProperties: {type: string}}
        driver: *optional_text
        accel: *optional_text
        allocated: {$ref: "#/components/schemas/Resources"}
        parent_id: {type: [string, "null"], description: "What it was forked from, which may be gone."}
        snapshot_id: {type: [string, "null"], description: "What it was created from, which may be gone."}
        rolling_snapshots: {type: boolean}
        uploaded_at: {type: [string, "null"], format: date-time, description: When its copy in the store was taken.}
        recovery: {oneOf: [{$ref: "#/components/schemas/Recovery"}, {type: "null"}]}
    Recovery:
      type: object
      description: How often it was brought back after its VM or its host was lost, and the latest time and cause.
      additionalProperties: false
      required: [count, recovered_at, reason, message]
      properties:
        count: {type: integer, minimum: 1}
        recovered_at: *time
        checkpoint_at: {type: [string, "null"], format: date-time, description: "After host_lost, where it went back to."}
        reason: {type: string}
        message: {type: string}
    Resources:
      type: object
      description: A sandbox's `resources` is what was asked for, null where nothing was; `allocated` is what it has.
      additionalProperties: false
      required: [vcpu, memory_mib, disk_mib]
      properties:
        vcpu: &optional_integer {type: [integer, "null"], format: int64}
        memory_mib: *optional_integer
        disk_mib: *optional_integer
    Condition:
      type: object
      additionalProperties: false
      required: [condition_type, status, reason, message]
      properties:
        condition_type: {type: string, enum: [ready, network_ready]}
        status: {type: string, enum: ["true", "false", unknown]}
        reason: {type: string}
        message: {type: string}
    SandboxPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        next_cursor: *optional_text
    Stats:
      type: object
      additionalProperties: false
      required:
        [sandbox_id, cpu_max, memory_max, memory_current, pids_max, pids_current, cpu_usage_usec, network_tx_bytes,
         network_rx_bytes, net_gateway_reachable, tcp_active_connections, tcp_total_connections, tcp_denied_connections,
         udp_active_mappings, bytes_forwarded]
      properties:
        sandbox_id: {type: string}
        cpu_max: {type: string}
        memory_max: &integer {type: integer, format: int64}
        memory_current: *integer
        pids_max: *integer
        pids_current: *integer
        cpu_usage_usec: *integer
        network_tx_bytes: *integer
        network_rx_bytes: *integer
        net_gateway_reachable: {type: boolean}
        tcp_active_connections: *integer
        tcp_total_connections: *integer
        tcp_denied_connections: *integer
        udp_active_mappings: *integer
        bytes_forwarded: *integer

    SnapshotReference: {type: string, description: "An ID, a name or a label.", minLength: 1, maxLength: 256}
    Change:
      type: object
      additionalProperties: false
      required: [path, change, file_type, size_bytes]
      properties:
        path: {type: string, description: Each byte that is not UTF-8 shows as U+FFFD.}
        path_base64: {type: string, description: "The path's bytes, only when they are not UTF-8."}
        change: {type: string, enum: [added, modified, removed]}
        file_type: {type: string, enum: [file, directory, symlink, other]}
        size_bytes: {type: integer, description: "In `to`, or in `from` for what was removed. 0 for a directory."}
    ChangePage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Change"}}
        next_cursor: {type: [string, "null"]}
    SnapshotType: {type: string, description: "`full` has memory, devices and disk.", enum: [full, disk]}
    CreateSnapshotRequest:
      type: object
      description: By default it is full. A label need not be unique.
      properties:
        label: {type: string, maxLength: 256}
        snapshot_type: {$ref: "#/components/schemas/SnapshotType"}
    Snapshot:
      type: object
      additionalProperties: false
      required:
        [id, sandbox_id, snapshot_type, state, label, retention_tier, size_bytes, resources, template, template_digest,
         failure_reason, created_at, standstill_us]
      properties:
        id: {type: string}
        sandbox_id: {type: string}
        snapshot_type: {$ref: "#/components/schemas/SnapshotType"}
        state: {type: string, description: "`failed` once it is found damaged.", enum: [creating, ready, failed]}
        label: {type: [string, "null"], description: "With a tier, `d-TIER-TIME` or `f-TIER-TIME`."}
        retention_tier: {type: [string, "null"], description: "Such as `10m`, or `checkpoint`. Null if it is kept."}
        size_bytes: {type: integer, format: int64, description: What it added to the one before.}
        resources: {$ref: "#/components/schemas/Resources"}
        template: {type: string}
        template_digest: *optional_text
        failure_reason: *optional_text
        created_at: *time
        standstill_us: &standstill {type: integer, format: int64, description: How long the sandbox stood still.}
    SnapshotPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
        next_cursor: *optional_text
    RollbackRequest:
      type: object
      required: [snapshot_name]
      properties:
        snapshot_name: {type: string, description: "An ID, or a label, which means the newest that has it."}
        auto_restart: {type: boolean, description: A full snapshot resumes and a disk one boots. Otherwise it stops.}
    ForkRequest:
      type: object
      description: By default one child, with its parent's policy. A wider policy is 403.
      properties:
        count: {type: integer, minimum: 1, maximum: 100}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
    ForkResult:
      type: object
      additionalProperties: false
      required: [sandboxes, standstill_us]
      properties:
        sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        standstill_us: *standstill

    Accepted:
      type: object
      description: "`operation` is there once it has ended."
      additionalProperties: false
      required: [operation_id, sandbox_id]
      properties:
        operation_id: {type: string}
        sandbox_id: {type: string}
        operation: {$ref: "#/components/schemas/Operation"}
    Operation:
      type: object
      additionalProperties: false
      required:
        [id, kind, state, target_type, target_id, progress_message, terminal_error_code, terminal_error, result,
         created_at, started_at, completed_at, updated_at]
      properties:
        id: {type: string}
        kind: {type: string, description: "`VERB_sandbox`, such as `create_sandbox`."}
        state: {type: string, enum: [queued, running, succeeded, failed, canceled, expired]}
        target_type: {type: string, enum: [sandbox]}
        target_id: {type: string}
        progress_message: {type: string}
        terminal_error_code: *optional_text
        terminal_error: {oneOf: [{$ref: "#/components/schemas/OperationError"}, {type: "null"}]}
        result: {oneOf: [{$ref: "#/components/schemas/OperationResult"}, {type: "null"}]}
        created_at: *time
        started_at: *optional_time
        completed_at: *optional_time
        updated_at: *time
    OperationError:
      type: object
      additionalProperties: false
      required: [operation_id, kind, message]
      properties:
        operation_id: {type: string}
        kind: {type: string}
        message: {type: string}
        reason: {type: string}
    OperationResult:
      type: object
      additionalProperties: false
      required: [type, sandbox_id, state, action, controller_response]
      properties:
        type: {type: string, enum: [sandbox]}
        sandbox_id: {type: string}
        state: {$ref: "#/components/schemas/SandboxState"}
        action: *optional_text
        controller_response: {type: [object, "null"], additionalProperties: true}
    OperationEvent:
      type: object
      additionalProperties: false
      required: [operation_id, sequence, event_type, event, created_at]
      properties:
        operation_id: {type: string}
        sequence: *integer
        event_type:
          type: string
          enum:
            [operation.created, operation.claimed, operation.requeued, operation.completed, operation.failed,
             operation.canceled, operation.expired, operation.error]
        event: {description: Any JSON.}
        created_at: *time
    OperationEventPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/OperationEvent"}}
        next_cursor: *optional_text

    Template:
      type: object
      additionalProperties: false
      required: [name, description, variants, created_at, updated_at]
      properties:
        name: {type: string}
        description: *optional_text
        variants: {type: array, items: {$ref: "#/components/schemas/Variant"}}
        created_at: *time
        updated_at: *time
    Variant:
      type: object
      additionalProperties: false
      required:
        [reference, content_hash, runtime, arch, built_at, artifact_size_bytes, has_base_snapshot,
         base_snapshot_size_bytes, snapshots, resources]
      properties:
        reference: {type: string}
        content_hash: {type: string}
        runtime: {type: string}
        arch: {type: string}
        built_at: *time
        artifact_size_bytes: *integer
        has_base_snapshot: {type: boolean}
        base_snapshot_size_bytes: *optional_integer
        snapshots: {type: array, items: {$ref: "#/components/schemas/VariantSnapshot"}}
        resources: {oneOf: [{$ref: "#/components/schemas/Resources"}, {type: "null"}]}
    VariantSnapshot:
      type: object
      additionalProperties: false
      required: [vcpu, memory_mib, snapshot_hash, warm_count]
      properties:
        vcpu: *integer
        memory_mib: *integer
        snapshot_hash: {type: string}
        warm_count: *integer
    TemplatePage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Template"}}
        next_cursor: *optional_text
    TagRequest:
      type: object
      properties:
        source: {type: string, description: "A tag or a build's ID. By default `latest`."}
    UploadKey:
      type: string
      description: Chosen by the client. The step cache takes uploads with one key to be the same.
      pattern: "^[0-9a-f]{64}$"
    TemplateUpload:
      type: object
      additionalProperties: false
      required: [key, size_bytes]
      properties:
        key: {$ref: "#/components/schemas/UploadKey"}
        size_bytes: *integer
    CreateBuildRequest:
      type: object
      description: It needs `dockerfile`, or one of the `from_` fields, which with a Dockerfile replaces its FROM.
      properties:
        dockerfile: {type: string, maxLength: 262144}
        context: {$ref: "#/components/schemas/UploadKey"}
        copies:
          type: array
          description: In place of `context`, an upload for each COPY and ADD of files, in order.
          items: {$ref: "#/components/schemas/UploadKey"}
        build_args: {type: object, additionalProperties: {type: string}}
        from_image: {type: string, maxLength: 1024}
        from_archive: {$ref: "#/components/schemas/UploadKey"}
        from_template: {type: string}
        registry:
          type: object
          required: [username, password]
          properties: {username: {type: string}, password: {type: string}}
        start_command: {description: "A line for the shell, or an array of arguments."}
        ready_command: {description: "The same. It is repeated until it succeeds."}
        ready_port: {type: integer, minimum: 1, maximum: 65535}
        ready_timeout: {type: string, description: "A duration: 10m by default, and at most 1h."}
        tags: {type: array, maxItems: 64, items: {type: string}, description: "By default `latest`."}
        no_cache: {type: boolean}
        resources: {$ref: "#/components/schemas/Resources"}
        network_policy: {$ref: "#/components/schemas/NetworkPolicy"}
    Build:
      type: object
      additionalProperties: false
      required:
        [id, template, state, tags, resources, digest, failure, failed_step, sandbox_id, created_at, completed_at]
      properties:
        id: {type: string}
        template: {type: string}
        state: {type: string, enum: [waiting, building, ready, failed]}
        tags: {type: array, items: {type: string}, description: Those that it was given when it became ready.}
        resources: {$ref: "#/components/schemas/Resources"}
        digest: *optional_text
        failure: *optional_text
        failed_step: {type: [string, "null"], description: "A line of the Dockerfile, `base` or `finalize`."}
        sandbox_id: {type: [string, "null"], description: "The last that it used, whose audit log outlives it."}
        created_at: *time
        completed_at: *optional_time
    BuildPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Build"}}
        next_cursor: *optional_text
    BuildLogEntry:
      type: object
      additionalProperties: false
      required: [time, level, step, text]
      properties:
        time: *time
        level: {type: string, enum: [info, error]}
        step: {type: string}
        text: {type: string}
    BuildLogPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/BuildLogEntry"}}
        next_cursor: *optional_text

    Argv:
      type: array
      description: Looked up on PATH, with no shell. At most 262144 bytes in all.
      minItems: 1
      maxItems: 4096
      items: {type: string}
    Path:
      type: string
      description: With no control characters. A relative path, or `~`, starts at the user's home.
      minLength: 1
      maxLength: 4096
    User:
      type: string
      description: By default `user`.
      maxLength: 64
    TerminalSize:
      type: object
      required: [cols, rows]
      properties:
        cols: {type: integer, minimum: 1, maximum: 65535}
        rows: {type: integer, minimum: 1, maximum: 65535}
    CreateCommandRequest:
      type: object
      required: [command]
      properties:
        command: {$ref: "#/components/schemas/Argv"}
        cwd: {type: string, maxLength: 4096}
        env: {$ref: "#/components/schemas/Environment"}
        user: {$ref: "#/components/schemas/User"}
        timeout: {$ref: "#/components/schemas/Duration"}
        stdin: {type: boolean, description: "Keep the input open."}
        pty: {$ref: "#/components/schemas/TerminalSize"}
        start: {type: boolean, description: "Start now, not at the first attach."}
        retain: {type: boolean, description: "Keep output and exit on the guest's disk for the sandbox's life."}
    ExecRequest:
      allOf:
        - $ref: "#/components/schemas/CreateCommandRequest"
        - type: object
          properties:
            stdin_base64: {type: string}
    ExitStatus: {type: string, enum: [exited, signaled, timed_out, unknown]}
    LimitHit: {type: string, description: The limit that the command ran into., enum: [memory, processes]}
    ExecResult:
      type: object
      additionalProperties: false
      required: [exit_code, status, stdout_base64, stderr_base64, output_truncated]
      properties:
        exit_code: *integer
        status: {$ref: "#/components/schemas/ExitStatus"}
        stdout_base64: {type: string}
        stderr_base64: {type: string}
        output_truncated: {type: boolean, description: "There was more than the 16 MiB kept of each."}
        signal: *integer
        limit_hit: {$ref: "#/components/schemas/LimitHit"}
    Command:
      type: object
      additionalProperties: false
      required: [session_id, process_id, sandbox_id, state, attach, created_at, updated_at, expires_at]
      properties:
        session_id: {type: string}
        process_id: {type: string}
        sandbox_id: {type: string}
        state: {$ref: "#/components/schemas/SessionState"}
        attach: {$ref: "#/components/schemas/Attach"}
        created_at: *time
        updated_at: *time
        expires_at: *time
    Attach:
      type: object
      additionalProperties: false
      required: [url, events_url, token, expires_at, token_transport]
      properties:
        url: {type: string}
        events_url: *optional_text
        token: {type: string, description: "Opens this session alone, until `expires_at`."}
        expires_at: *time
        token_transport:
          type: array
          items: {type: string, enum: [first_frame, sec_websocket_protocol, authorization_header]}
    Process:
      type: object
      description: The fields from `state` on appear once it has exited.
      additionalProperties: false
      required: [process_id, pid, command, cwd, user, tag, started_at, retained]
      properties:
        process_id: {type: string}
        pid: *integer
        command: {type: array, items: {type: string}}
        cwd: *optional_text
        user: *optional_text
        tag: *optional_text
        started_at: *optional_time
        retained: {type: boolean}
        state: {type: string, enum: [exited]}
        exit_code: *integer
        exit_status: {$ref: "#/components/schemas/ExitStatus"}
        ended_at: *time
        signal: *integer
        limit_hit: {$ref: "#/components/schemas/LimitHit"}
    ProcessPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Process"}}
        next_cursor: *optional_text
    ProcessSignalRequest:
      type: object
      required: [signal]
      properties:
        signal: {type: integer, minimum: 1, maximum: 64}

    SessionKind: {type: string, enum: [terminal, process, file_watch, port, protocol]}
    SessionState: {type: string, enum: [pending, attaching, open, reconnecting, closing, closed, revoked, failed]}
    CreateTerminalSessionRequest:
      type: object
      description: By default /bin/sh, on 80 columns and 24 rows.
      properties:
        command: {$ref: "#/components/schemas/Argv"}
        cwd: {type: string, maxLength: 4096}
        env: {$ref: "#/components/schemas/Environment"}
        user: {$ref: "#/components/schemas/User"}
        size: {$ref: "#/components/schemas/TerminalSize"}
    CreateFileWatchSessionRequest:
      type: object
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        recursive: {type: boolean}
    CreatePortSessionRequest:
      type: object
      required: [port, protocol]
      properties:
        port: {type: integer, minimum: 1, maximum: 65535}
        protocol: {type: string, enum: [http, tcp]}
    Session:
      type: object
      additionalProperties: false
      required:
        [id, sandbox_id, kind, state, reconnect_count, last_reconnect_reason, scopes, target_port, target_protocol,
         target_path, attach, created_at, updated_at, expires_at]
      properties:
        id: {type: string}
        sandbox_id: {type: string}
        kind: {$ref: "#/components/schemas/SessionKind"}
        state: {$ref: "#/components/schemas/SessionState"}
        reconnect_count: *integer
        last_reconnect_reason: *optional_text
        scopes: {type: array, items: {type: string}}
        target_port: *optional_integer
        target_protocol: {type: [string, "null"], enum: [http, tcp, null]}
        target_path: *optional_text
        attach: {oneOf: [{$ref: "#/components/schemas/Attach"}, {type: "null"}]}
        created_at: *time
        updated_at: *time
        expires_at: *time
    SessionPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Session"}}
        next_cursor: *optional_text
    StreamEvent:
      type: object
      description: docs/api.md gives each type's fields.
      additionalProperties: false
      required: [type]
      properties:
        type:
          type: string
          enum:
            [command, attached, process_started, stdout, stderr, process_exited, file_event, resync_required,
             backend_reconnecting, backend_reconnected, input_accepted, control_accepted, error, closed]
        id: {type: integer, description: "On a WebSocket, what SSE gives as the id of the event."}
        command: {$ref: "#/components/schemas/Command"}
        session_id: {type: string}
        route_generation: *integer
        current_node_id: {type: string}
        process_id: {type: string}
        pid: *integer
        seq: *integer
        data_base64: {type: string}
        exit_code: *integer
        status: {$ref: "#/components/schemas/ExitStatus"}
        signal: *integer
        output_truncated: {type: boolean}
        limit_hit: {$ref: "#/components/schemas/LimitHit"}
        path: {type: string}
        kind: {type: string, enum: [created, modified, removed, renamed, chmod, unknown]}
        reason: {type: string}
        code: {type: string}
        message: {type: string}
        retryable: {type: boolean}
        details: {type: object, additionalProperties: {type: string}}
    ClientFrame:
      type: object
      description: docs/api.md gives each type's fields.
      required: [type]
      properties:
        type: {type: string, enum: [attach, input, signal, close_stdin, heartbeat, resize, close]}
        token: {type: string}
        seq: *integer
        data_base64: {type: string}
        signal: {type: integer, minimum: 1, maximum: 64}
        cols: {type: integer, minimum: 1, maximum: 65535}
        rows: {type: integer, minimum: 1, maximum: 65535}

    ExposureRequest:
      type: object
      description: Private by default.
      properties:
        protocol: {type: string, enum: [tcp]}
        visibility: {type: string, enum: [private, public]}
    Exposure:
      type: object
      additionalProperties: false
      required:
        [port, protocol, visibility, desired_state, apply_state, last_error, last_bridge_status,
         last_applied_bridge_generation, last_observed_at, created_at, updated_at]
      properties:
        port: *integer
        protocol: {type: string, enum: [tcp]}
        visibility: {type: string, enum: [private, public]}
        desired_state: {type: string, enum: [open, closed]}
        apply_state: {type: string, enum: [pending, applied, failed]}
        last_error: *optional_text
        last_bridge_status: *optional_text
        last_applied_bridge_generation: *optional_integer
        last_observed_at: *optional_time
        created_at: *time
        updated_at: *time
    ExposureReply:
      type: object
      additionalProperties: false
      required: [exposure]
      properties:
        exposure: {$ref: "#/components/schemas/Exposure"}
    ExposureList:
      type: object
      additionalProperties: false
      required: [exposures]
      properties:
        exposures: {type: array, items: {$ref: "#/components/schemas/Exposure"}}

    File:
      type: object
      description: In a name, each byte that is not UTF-8 shows as U+FFFD.
      additionalProperties: false
      required: [path, name, file_type, size_bytes, mode, modified_at, owner_uid, owner_gid, symlink_target, link_count]
      properties:
        path: {type: string}
        name: {type: string}
        file_type: {type: string, enum: [file, directory, symlink, other]}
        size_bytes: *integer
        mode: *integer
        modified_at: *optional_time
        owner_uid: *integer
        owner_gid: *integer
        symlink_target: *optional_text
        link_count: *integer
    FileEntry:
      type: object
      additionalProperties: false
      required: [entry]
      properties:
        entry: {$ref: "#/components/schemas/File"}
    FileList:
      type: object
      additionalProperties: false
      required: [entries]
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/File"}}
    FileWritten:
      type: object
      additionalProperties: false
      required: [bytes_written]
      properties:
        bytes_written: *integer
    FilesWritten:
      type: object
      additionalProperties: false
      required: [files_written]
      properties:
        files_written: *integer
    FileStatRequest:
      type: object
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        user: {$ref: "#/components/schemas/User"}
    FileListRequest:
      type: object
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        depth: {type: integer, minimum: 1, default: 1}
        user: {$ref: "#/components/schemas/User"}
    FileReadRequest:
      type: object
      required: [path, length]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        offset: {type: integer, format: int64, minimum: 0}
        length: {type: integer, minimum: 1, maximum: 16777216}
        user: {$ref: "#/components/schemas/User"}
    FileWriteRequest:
      type: object
      required: [path, data_base64]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        data_base64: {type: string, description: "At most 16 MiB, decoded."}
        append: {type: boolean}
        parents: {type: boolean}
        user: {$ref: "#/components/schemas/User"}
    FileWriteBatchRequest:
      type: object
      description: At most 3 MiB of data and paths. `parents` does not go with `append`.
      required: [entries]
      properties:
        entries: {type: array, maxItems: 256, items: {$ref: "#/components/schemas/FileWriteEntry"}}
        parents: {type: boolean}
        user: {$ref: "#/components/schemas/User"}
    FileWriteEntry:
      type: object
      required: [path, data_base64]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        data_base64: {type: string}
        append: {type: boolean}
    FileMkdirRequest:
      type: object
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        parents: {type: boolean, default: true}
        user: {$ref: "#/components/schemas/User"}
    FileRemoveRequest:
      type: object
      required: [path]
      properties:
        path: {$ref: "#/components/schemas/Path"}
        recursive: {type: boolean}
        user: {$ref: "#/components/schemas/User"}
    FileRenameRequest:
      type: object
      required: [old_path, new_path]
      properties:
        old_path: {$ref: "#/components/schemas/Path"}
        new_path: {$ref: "#/components/schemas/Path"}
        user: {$ref: "#/components/schemas/User"}

    NetworkPolicy:
      type: object
      description: At most 128 KiB. `egress` is required unless a profile gives it.
      properties:
        version: {type: string, enum: [v1]}
        profile: {description: "The name of a policy that the operator wrote, or a list of up to 8."}
        egress: {$ref: "#/components/schemas/Egress"}
        tls_interception: {type: string, enum: ["on", "off"], description: By default `on`.}
        tls_interception_exemptions: &destinations
          type: array
          maxItems: 256
          items: {$ref: "#/components/schemas/Destination"}
        credentials: {type: array, maxItems: 32, items: {$ref: "#/components/schemas/Grant"}}
        network_credential_rules: {type: array, maxItems: 32, items: {$ref: "#/components/schemas/CredentialRule"}}
    Egress:
      type: object
      description: A denial wins over an allowance, and both over the default.
      additionalProperties: false
      required: [default_action]
      properties:
        default_action: {$ref: "#/components/schemas/Verdict"}
        allow: *destinations
        deny: *destinations
    Verdict: {type: string, enum: [allow, deny]}
    Destination:
      type: object
      description: Has one of the first four. A name that is allowed with no `ports` gets 80 and 443.
      additionalProperties: false
      properties:
        domain: {type: string}
        wildcard_domain: {type: string, description: "Such as `*.example.org`: any depth, but not the bare name."}
        cidr: {type: string}
        ip: {type: string}
        ports: {type: array, maxItems: 32, items: &port_number {type: integer, minimum: 1, maximum: 65535}}
        methods: &methods {type: array, maxItems: 16, items: {type: string}}
        path_prefix: &path_prefix {type: string, maxLength: 1024, description: Matches whole segments.}
    Grant:
      type: object
      description: Leave to use a secret in some requests. It does not allow the host.
      additionalProperties: false
      required: [secret, host]
      properties:
        secret: {type: string, description: Its name or ID.}
        host: {type: string}
        port: *port_number
        methods: *methods
        path_prefix: *path_prefix
        header: {type: string}
        format: {type: string, description: "The header's value, with `{secret}` in it."}
        env: {type: string, description: The guest's variable that gets a placeholder.}
        form_field: {type: string, description: The one field of a form or JSON body where the placeholder is swapped.}
        rate_limit: {$ref: "#/components/schemas/RateLimit"}
        ttl: {$ref: "#/components/schemas/Duration"}
        allow_plaintext: {type: boolean}
    RateLimit:
      type: object
      additionalProperties: false
      required: [requests, per]
      properties:
        requests: {type: integer, minimum: 1}
        per: {$ref: "#/components/schemas/Duration"}
    CredentialRule:
      type: object
      description: SPACE's form of a Grant.
      additionalProperties: false
      required: [destination, credential_header_bindings]
      properties:
        rule_id: {type: string}
        destination:
          type: object
          required: [exact_host]
          properties:
            exact_host: {type: string}
            port: *port_number
            path_prefix: *path_prefix
        credential_header_bindings:
          type: array
          items:
            type: object
            required: [header_name, credential_reference_id]
            properties:
              header_name: {type: string}
              credential_reference_id: {type: string, description: A secret's name or ID.}
        supported_http_methods: *methods

    SecretValue:
      type: object
      description: Has one of the two.
      properties:
        value: {type: string, writeOnly: true}
        oauth2:
          type: object
          description: Client credentials, from which the broker gets short-lived tokens.
          required: [token_url, client_id, client_secret]
          properties:
            token_url: {type: string}
            client_id: {type: string}
            client_secret: {type: string, writeOnly: true}
            scope: {type: string}
    CreateSecretRequest:
      allOf:
        - $ref: "#/components/schemas/SecretValue"
        - type: object
          required: [name]
          properties:
            name: {type: string}
    Secret:
      type: object
      additionalProperties: false
      required: [id, name, type, version, created_at, updated_at]
      properties:
        id: {type: string}
        name: {type: string}
        type: {type: string, enum: [value, oauth2]}
        version: *integer
        created_at: *time
        updated_at: *time
    SecretPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Secret"}}
        next_cursor: *optional_text

    Host:
      type: object
      additionalProperties: false
      required: [name, state, labels, driver, accel, compatibility, memory_total_mib, memory_free_mib, vcpu_used,
                 vcpu_max, sandboxes_live, sandboxes_max]
      properties:
        name: {type: string}
        state: {type: string, enum: [ready, unready, cordoned, lost]}
        labels: {type: object, additionalProperties: {type: string}}
        driver: {type: string}
        accel: {type: string}
        compatibility: {type: string, description: Hosts with the same text can load one another's saved memory.}
        memory_total_mib: *integer
        memory_free_mib: *integer
        vcpu_used: *integer
        vcpu_max: {type: [integer, "null"], description: Null for no limit.}
        sandboxes_live: {type: integer, description: Those that have a VM.}
        sandboxes_max: *integer
    HostPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Host"}}
        next_cursor: *optional_text
    Quota:
      type: object
      additionalProperties: false
      description: Null is no limit.
      properties:
        sandboxes: &limit_or_none {type: [integer, "null"], minimum: 1}
        vcpu: *limit_or_none
        memory_mib: *limit_or_none
        storage_mib: *limit_or_none
        requests_per_minute: *limit_or_none
    TenantTerms:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, pattern: "^[A-Za-z0-9_-]{1,63}$", description: "Needed to make a tenant, and never changed."}
        quota: {$ref: "#/components/schemas/Quota"}
        allow_private: &ranges {type: array, maxItems: 64, items: {type: string}}
    Tenant:
      type: object
      additionalProperties: false
      required: [id, name, state, quota, allow_private, created_at]
      properties:
        id: {type: string}
        name: {type: string}
        state: {type: string, enum: [active, suspended, erasing, erased]}
        quota: {$ref: "#/components/schemas/Quota"}
        held:
          type: [object, "null"]
          description: What counts against the quota. Null without one.
          additionalProperties: false
          required: [sandboxes, vcpu, memory_mib, storage_mib]
          properties: {sandboxes: *integer, vcpu: *integer, memory_mib: *integer, storage_mib: *integer}
        allow_private: *ranges
        created_at: &moment {type: string, format: date-time}
    TenantPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Tenant"}}
        next_cursor: *optional_text
    KeyTerms:
      type: object
      additionalProperties: false
      properties:
        name: {type: string, maxLength: 128}
        role: &role {type: string, enum: [viewer, member, admin, operator], default: member}
        expires_in: {type: string, description: Such as 12h or 90d. By default never.}
    Key:
      type: object
      additionalProperties: false
      required: [id, tenant_id, name, role, created_at, expires_at]
      properties:
        id: {type: string}
        tenant_id: {type: string}
        name: *optional_text
        role: *role
        created_at: *moment
        expires_at: {type: [string, "null"], format: date-time}
        key: {type: string, description: Only when it is made.}
    KeyPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/Key"}}
        next_cursor: *optional_text
    SignInTerms:
      type: object
      properties:
        expires_in: {type: string, description: "A duration: 5m by default, and at most."}
    SignIn:
      type: object
      additionalProperties: false
      required: [code, expires_at]
      properties:
        code: {type: string}
        expires_at: *moment
    RedeemRequest:
      type: object
      required: [code]
      properties:
        code: {type: string, maxLength: 64}
    Redeemed:
      type: object
      additionalProperties: false
      required: [key]
      properties:
        key: {type: string}
    UsageRows:
      type: object
      additionalProperties: false
      required: [data]
      properties:
        data:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [tenant_id, start, end, vcpu_seconds, memory_gib_seconds, storage_gib_seconds, sent_bytes]
            properties:
              tenant_id: {type: string}
              start: *moment
              end: *moment
              vcpu_seconds: {type: number}
              memory_gib_seconds: {type: number}
              storage_gib_seconds: {type: number}
              sent_bytes: *integer
    AuditLogPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor, unreached_hosts]
      properties:
        data:
          type: array
          items: {type: object, additionalProperties: false, required: [sandbox_id], properties: {sandbox_id: {type: string}}}
        next_cursor: *optional_text
        unreached_hosts: &unreached {type: array, items: {type: string}, description: What these have is missing.}
    Connections:
      type: object
      additionalProperties: false
      required: [data, truncated, unreached_hosts]
      properties:
        data:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [time, tenant_id, sandbox_id, host, source_address, source_port, address, port, name]
            properties:
              time: *moment
              tenant_id: {type: string}
              sandbox_id: {type: string}
              host: {type: string}
              source_address: {type: string}
              source_port: *integer
              address: {type: string}
              port: *integer
              name: *optional_text
        truncated: {type: boolean, description: Older ones match too.}
        unreached_hosts: *unreached
    Departure:
      type: object
      additionalProperties: false
      required: [sandbox_id, tenant_id, status, destination, code, reason]
      properties:
        sandbox_id: {type: string}
        tenant_id: {type: string}
        status: {type: string, enum: [waiting, moving, moved, movable, blocked, deleted]}
        destination: *optional_text
        code: {type: [string, "null"], description: "An error's code, if it is blocked."}
        reason: *optional_text
    Drain:
      type: object
      additionalProperties: false
      required: [sandboxes, unlisted]
      properties:
        sandboxes: {type: array, maxItems: 2000, items: {$ref: "#/components/schemas/Departure"}}
        unlisted: {type: integer, description: How many more the host has.}

    EncryptionKeySource:
      type: object
      description: Either `key` or `vault`. To restore, a token is enough.
      properties:
        key: {type: string, writeOnly: true, description: "32 random bytes, in base64."}
        vault:
          type: object
          additionalProperties: false
          required: [token]
          properties:
            address: {type: string, description: "https://HOST, with or without a port."}
            mount: {type: string, default: transit}
            key: {type: string, description: Its name in the transit engine.}
            namespace: {type: string}
            token: {type: string, writeOnly: true}
    EncryptionKey:
      type: object
      additionalProperties: false
      required: [type, state, version, fingerprint, vault, created_at, updated_at]
      properties:
        type: {type: string, enum: [direct, vault]}
        state: {type: string, enum: [active, withdrawn]}
        version: *integer
        fingerprint: *optional_text
        vault:
          type: [object, "null"]
          additionalProperties: false
          required: [address, mount, key, namespace]
          properties:
            address: {type: string}
            mount: {type: string}
            key: {type: string}
            namespace: *optional_text
        created_at: *time
        updated_at: *time

    AuditKind: {type: string, enum: [lifecycle, exec, dns, egress, credential]}
    AuditRecord:
      type: object
      description: docs/audit.md gives each kind's fields, and how a record is hashed.
      additionalProperties: false
      required: [seq, time, kind, sandbox_id, prev_hash, hash]
      properties:
        seq: *integer
        time: *time
        kind: {$ref: "#/components/schemas/AuditKind"}
        sandbox_id: {type: string}
        prev_hash: {type: string}
        hash: {type: string}
        operation_id: *optional_text
        action: {type: string}
        state: {$ref: "#/components/schemas/SandboxState"}
        automatic: {type: boolean}
        snapshot_id: {type: string}
        parent_id: {type: string}
        parent_seq: *integer
        error: *optional_text
        process_id: {type: string}
        command: {type: array, items: {type: string}}
        user: *optional_text
        cwd: *optional_text
        truncated: {type: boolean}
        verdict: {$ref: "#/components/schemas/Verdict"}
        reason: *optional_text
        host: *optional_text
        port: *optional_integer
        method: *optional_text
        path: *optional_text
        secret: *optional_text
        count: *integer
        summary: {type: boolean, description: It stands for `count` events that were not recorded singly.}
    AuditSeal:
      type: object
      description: The host's signature over both ends of the log.
      additionalProperties: false
      required: [sandbox_id, first_seq, last_seq, last_hash, intact, public_key, signature]
      properties:
        sandbox_id: {type: string}
        first_seq: *integer
        last_seq: *integer
        last_hash: {type: string}
        intact: {type: boolean}
        public_key: {type: string}
        signature: {type: string}
    AuditPage:
      type: object
      additionalProperties: false
      required: [data, next_cursor, seal]
      properties:
        data: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}}
        next_cursor: *optional_text
        seal: {$ref: "#/components/schemas/AuditSeal"}
