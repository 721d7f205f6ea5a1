<?xml version="1.0"?>
<!-- A rotary pendulum of two uniform rods, each pivoting at one end. The pole hangs at 0 and stands at pi. -->
<robot name="furuta">
  <link name="base">
    <visual>
      <origin xyz="0 0 0.08"/>
      <geometry><box size="0.1 0.1 0.16"/></geometry>
    </visual>
  </link>

  <joint name="arm" type="continuous">
    <parent link="base"/>
    <child link="arm"/>
    <origin xyz="0 0 0.17"/>
    <axis xyz="0 0 1"/>
  </joint>
  <link name="arm">
    <inertial>
      <origin xyz="0.0425 0 0"/>
      <mass value="0.095"/>
      <!-- m l^2 / 12 across the rod, and m r^2 / 2 along it -->
      <inertia ixx="4.275e-7" iyy="5.7198e-5" izz="5.7198e-5" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0.0425 0 0" rpy="0 1.5708 0"/>
      <geometry><cylinder radius="0.003" length="0.085"/></geometry>
    </visual>
  </link>

  <joint name="pole" type="continuous">
    <parent link="arm"/>
    <child link="pole"/>
    <origin xyz="0.085 0 0"/>
    <axis xyz="1 0 0"/>
  </joint>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 -0.0645"/>
      <mass value="0.024"/>
      <inertia ixx="3.3282e-5" iyy="3.3282e-5" izz="1.08e-7" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.0645"/>
      <geometry><cylinder radius="0.003" length="0.129"/></geometry>
    </visual>
  </link>
</robot>
